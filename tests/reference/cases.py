"""Random jobs on small simulated data with missing values, aliased columns and exact fits. A seed gives one case."""

import random
from dataclasses import dataclass
from decimal import Decimal

import polars as pl

from procreg.job.options import CATALOGUE
from procreg.job.preconditions import (
    STEPWISE_METHODS,
    SUBSET_METHODS,
    SWAP_METHODS,
    ModelTraits,
    find_unmet_precondition,
)

GROUP_SIZES = (1, 2, 3, 4, 5, 6, 8, 8, 11, 11, 14)
FLAG_OPTIONS = [
    name for name, entry in CATALOGUE.items() if entry.bare_value and name not in ("noint", "noprint", "all", "ttest")
]
OPTION_VALUES = {
    "alpha": [0.1, 0.01],
    "hccmethod": [1, 2, 3],
    "scorr1": ["tests", "seqtests"],
    "scorr2": ["tests"],
    "slentry": [0.31, 0.93],
    "slstay": [0.07, 0.41],
    "include": [1],
    "start": [1],
    "maxstep": [1, 2],
    "best": [1, 2],
    "details": ["summary"],
    "ridge": [[0, 0.1], [0.5]],
    "pcomit": [[0, 1]],
}


@dataclass
class RandomCase:
    job: dict
    data: pl.DataFrame
    effects: list[str]
    dependents: list[str]
    tests: dict[str, list]  # each a list of ({parameter: multiplier}, constant)
    restriction: list

    @property
    def options(self):
        return self.job["options"]


def generate_case(seed):
    rng = random.Random(seed)
    names = [f"x{j + 1}" for j in range(rng.choice([0, 1, 1, 2, 2, 3, 3, 3, 4]))]
    has_extreme_scales = rng.random() < 0.3
    scales = {
        name: Decimal(10) ** (rng.randint(-20, 20) if has_extreme_scales else rng.randint(-2, 3))
        for name in [*names, "y"]
    }
    sizes = [rng.choice(GROUP_SIZES) for _ in range(rng.choice([1, 1, 2, 3]))]
    rows = [row | {"g": "abc"[index]} for index, size in enumerate(sizes) for row in _generate_rows(rng, names, size)]
    rng.shuffle(rows)
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    for name in [*names, "y", "z"]:
        scale, missing_rate = scales.get(name, scales["y"]), 0.15 * (rng.random() < 0.2)
        columns[name] = [
            None if value is None or rng.random() < missing_rate else float(value * scale) for value in columns[name]
        ]
    data = pl.DataFrame(columns, schema_overrides=dict.fromkeys([*names, "y", "z", "w", "f"], pl.Float64))
    job = {key: name for key, name in (("weight", "w"), ("freq", "f")) if rng.random() < 0.3}
    job |= {"by": "g"} if len(sizes) > 1 else {}
    effects, dependents = list(names), rng.choice([["y"], ["y"], ["y"], ["y", "z"]])
    if names and rng.random() < 0.15:
        effects.append(f"x1*{rng.choice(names)}")
    if rng.random() < 0.15:
        job["class"] = "c"
        effects.insert(rng.randint(0, len(effects)), "c")
    job["model"] = f"{' '.join(dependents)} = {' '.join(effects)}"
    methods = [*STEPWISE_METHODS, *(() if "c" in effects else (*SWAP_METHODS, *SUBSET_METHODS))]
    method = rng.choice(methods) if effects and rng.random() < 0.35 else "none"
    noint = bool(effects) and rng.random() < 0.25
    units = {name: scales[name] / scales["y"] for name in names} | ({} if noint else {"Intercept": 1 / scales["y"]})
    units = units if has_extreme_scales or rng.random() < 0.5 else dict.fromkeys(units, 1)
    restriction = _generate_equations(rng, units) if units and method == "none" and rng.random() < 0.25 else []
    tests = {label: _generate_equations(rng, units) for label in ("first", "second") if units and rng.random() < 0.3}
    job |= {"restrict": _format_equations(restriction)} if restriction else {}
    job |= {"tests": {label: _format_equations(rows) for label, rows in tests.items()}} if tests else {}
    if names and method == "none" and rng.random() < 0.3:
        job["mtests"] = ["", "y - z"][: len(dependents)]
    if names and rng.random() < 0.3:
        job["predict"] = [{x: float(rng.randint(-9, 9) * scales[x]) for x in names} | {"c": "p"} for _ in range(2)]
        job["predict"] = [{name: value for name, value in row.items() if name in effects} for row in job["predict"]]
    traits = {"is_restricted": bool(restriction), "is_weighted": "weight" in job, "has_intercept": not noint}
    job["options"] = _generate_options(rng, method, len(effects), traits) | {"noint": noint}
    if (data["y"].min() or 0) <= 0 or (data["z"].min() or 0) <= 0:
        job["options"].pop("transform", None)
    job["plots"] = rng.choice(["default", "all"])
    return RandomCase(job, data, effects, dependents, tests, restriction)


def _generate_rows(rng, names, size):
    max_magnitude, offset = rng.choice([1, 3, 9, 40]), rng.choice([0, 0, 0, 0, 100, 2000])
    degeneracy = rng.choice(["none", "none", "none", "aliased", "constant", "zero", "one nonzero"])
    response = rng.choice(["noisy"] * 7 + ["unrelated", "exact", "constant", "one outlier", "missing"])
    slopes, level, degenerate_name = (
        [rng.randint(-3, 3) for _ in names],
        rng.choice([0, 7, 500]),
        rng.choice(names or [None]),
    )
    for row in range(size):
        x = {name: rng.randint(-max_magnitude, max_magnitude) + offset * (name == "x1") for name in names}
        if degenerate_name and degeneracy != "none":
            combination = sum(
                weight * x[name] for weight, name in zip([2, -1, 0, 1], names, strict=False) if name != degenerate_name
            )
            x[degenerate_name] = {"aliased": combination, "constant": 3, "zero": 0, "one nonzero": 7 * (row == 0)}[
                degeneracy
            ]
        signal = level + sum(slope * value for slope, value in zip(slopes, x.values(), strict=True))
        y = {
            "noisy": signal + rng.randint(-9, 9),
            "unrelated": level + rng.randint(0, 2),
            "exact": signal,
            "constant": level,
            "one outlier": signal + 13 * (row == 0),
            "missing": None,
        }[response]
        yield x | {
            "y": y,
            "z": rng.randint(1, 30),
            "c": rng.choice("pqr"),
            "w": rng.choice([1, 1, 2, 0.5, 0.3, 7, 0.01, 2.25, 1, 0, None, -1]),
            "f": rng.choice([1, 1, 1, 1, 2, 2, 3, 2.7, 0, None]),
        }


def _generate_equations(rng, units):
    """Return independent equations, each of which starts with a parameter that no later one has."""
    names = rng.sample(list(units), len(units))
    return [
        (
            {name: rng.choice([1, 1, -1, 2]) * units[name] for name in names[first : first + rng.randint(1, 3)]},
            rng.choice([0, 0, 1, 3]),
        )
        for first in range(rng.randint(1, min(2, len(names))))
    ]


def _format_equations(equations):
    return ", ".join(f"{_format_terms(terms)} = {constant}" for terms, constant in equations)


def _format_terms(terms):
    return " ".join(f"{float(multiplier):+}*{name}" for name, multiplier in terms.items())


def _generate_options(rng, method, regressor_count, known_traits):
    density = rng.choice([0.1, 0.5, 0.9])
    options = {name: True for name in FLAG_OPTIONS if rng.random() < density}
    options |= {name: rng.choice(values) for name, values in OPTION_VALUES.items() if rng.random() < 0.3}
    while True:
        active = frozenset([*options, method])
        traits = ModelTraits(True, regressor_count, False, selection=method, options=active, **known_traits)
        inapplicable = [name for name in options if find_unmet_precondition(CATALOGUE[name].preconditions, traits)]
        if not inapplicable:
            return options | {"selection": method}
        del options[inapplicable[0]]
