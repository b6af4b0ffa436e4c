"""Random DATA steps, run row by row under SAS's documented rules, against what their jobs compute."""

import itertools
import math
import operator
import random

import polars as pl
import pytest

from procreg.expressions.evaluator import evaluate_condition, evaluate_expression
from procreg.job.load import load_job

ROWS = [dict(zip("abc", row, strict=True)) for row in itertools.product([None, -1.0, 0.0, 1.0, 2.0], repeat=3)]
CSV = "a,b,c\n" + "".join(
    ",".join("." if value is None else str(value) for value in row.values()) + "\n" for row in ROWS
)
RELATIONS = {
    **{"=": operator.eq, "ne": operator.ne, "^=": operator.ne, "<": operator.lt},
    **{"le": operator.le, "gt": operator.gt, ">=": operator.ge},
}
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": lambda x, y: x / y if y else None}
SUMMARIES = {"sum": sum, "min": min, "max": max, "mean": lambda values: sum(values) / len(values)}


def get_sort_key(value):
    return -math.inf if value is None else value


def generate_expression(rng, names, depth):
    """Return SAS text, and a function that evaluates it on a row."""
    if depth == 0 or rng.random() < 0.15:
        leaf = rng.choice([*names, *names, None, 0.0, 1.0, 2.0])
        if isinstance(leaf, str):
            return leaf, lambda row: row.get(leaf)
        return "." if leaf is None else f"{leaf:g}", lambda _: leaf
    (a_text, a), (b_text, b), (c_text, c) = (generate_expression(rng, names, depth - 1) for _ in range(3))
    first, second = rng.choice(list(RELATIONS)), rng.choice(list(RELATIONS))
    sign, summary = rng.choice(list(ARITHMETIC)), rng.choice(list(SUMMARIES))

    def compare_values(relation, left, right, row):
        return RELATIONS[relation](get_sort_key(left(row)), get_sort_key(right(row)))

    def get_present_values(row):
        return [value for value in (a(row), b(row)) if value is not None]

    text, function = rng.choice(
        [
            (f"{a_text} {first} {b_text}", lambda row: compare_values(first, a, b, row)),
            (f"{a_text} {first} {b_text}", lambda row: compare_values(first, a, b, row)),
            (
                f"{a_text} {first} {b_text} {second} {c_text}",
                lambda row: compare_values(first, a, b, row) and compare_values(second, b, c, row),
            ),
            (f"{a_text} and {b_text}", lambda row: bool(a(row) and b(row))),
            (f"{a_text} | {b_text} & {c_text}", lambda row: bool(a(row) or (b(row) and c(row)))),
            (f"not {a_text}", lambda row: not a(row)),
            (f"not {a_text} = {b_text}", lambda row: float(not a(row)) == b(row)),
            (f"{a_text} in (1, -1)", lambda row: a(row) in (1, -1)),
            (f"{a_text} not in (. 2)", lambda row: a(row) not in (None, 2)),
            (f"missing({a_text})", lambda row: a(row) is None),
            (f"nmiss({a_text}, {b_text})", lambda row: 2 - len(get_present_values(row))),
            (
                f"{a_text} {sign} {b_text}",
                lambda row: ARITHMETIC[sign](a(row), b(row)) if len(get_present_values(row)) == 2 else None,
            ),
            (
                f"{summary}({a_text}, {b_text})",
                lambda row: SUMMARIES[summary](get_present_values(row)) if get_present_values(row) else None,
            ),
            (f"{a_text} >< {b_text}", lambda row: min(a(row), b(row), key=get_sort_key)),
            (f"{a_text} <> {b_text}", lambda row: max(a(row), b(row), key=get_sort_key)),
            (f"-{a_text}**2", lambda row: None if a(row) is None else -(a(row) ** 2)),
            (f"ifn({a_text}, {b_text}, {c_text})", lambda row: b(row) if a(row) else c(row)),
        ]
    )
    return f"({text})", lambda row: None if (value := function(row)) is None else float(value)


def generate_statement(rng, names, depth):
    """Return SAS text, and a function that executes it on a row and returns False if the row is deleted."""
    text, value = generate_expression(rng, names, rng.choice([0, 1, 1, 2]))
    statement_type = rng.choice(["assign"] * 6 + ["if", "else", "else", "block"] * depth + ["delete"] * (depth < 2))
    if statement_type == "assign":
        names.append(name := rng.choice("abuv"))
        return f"{name} = {text};", lambda row: row.update({name: value(row)}) or True
    if statement_type == "delete":
        return rng.choice([("delete;", lambda _: False), (f"if {text};", lambda row: bool(value(row)))])
    a_text, a = generate_statement(rng, names, depth - 1)
    if statement_type == "if":
        return f"if {text} then do; {a_text} end;", lambda row: a(row) if value(row) else True
    b_text, b = generate_statement(rng, names, depth - 1)
    if statement_type == "block":
        return f"do; {a_text} {b_text} end;", lambda row: a(row) and b(row)
    return f"if {text} then do; {a_text} end; else {b_text}", lambda row: a(row) if value(row) else b(row)


def evaluate_job(path, names):
    job = load_job(path).job
    columns = pl.DataFrame(ROWS).to_dict()
    for name, derived in job.derive.items():
        columns[name] = evaluate_expression(derived, columns, len(ROWS)).values
    row_mask = evaluate_condition(job.where, columns, len(ROWS)).values if job.where else True
    return pl.DataFrame({name: columns[name] for name in names}).filter(row_mask).rows()


def generate_step(seed):
    """Return the statements of a step, its variables, and the rows that SAS writes."""
    rng, names = random.Random(seed), list("abc")
    statements = [generate_statement(rng, names, 2) for _ in range(4)]
    rows = [row for row in map(dict, ROWS) if all(execute(row) for _, execute in statements)]
    return "\n".join(text for text, _ in statements), sorted(set(names)), rows


@pytest.mark.parametrize("seed", range(100))
def test_derive_and_where_compute_what_the_data_step_does(translate, seed):
    program, names, rows = generate_step(seed)
    outcome = translate(f"data d; set d; {program} proc reg; var {' '.join(names)};", {"d.csv": CSV}, d="d.csv")
    assert not outcome.errors
    expected = [row.get(name) for row in rows for name in names]
    assert [cell for row in evaluate_job(outcome.paths[0], names) for cell in row] == pytest.approx(expected), program


@pytest.mark.parametrize("seed", [seed for seed in range(10) if generate_step(seed)[2]])
def test_a_query_computes_what_the_data_step_does(compute_rows, seed):
    program, names, rows = generate_step(seed)
    # LAG makes the job a query.
    actual = compute_rows(f"data d; set d; z = lag(0); {program}", f"{' '.join(names)} z", {"d.csv": CSV}, d="d.csv")
    assert [row[:-1] for row in actual] == [pytest.approx(tuple(map(row.get, names))) for row in rows], program
