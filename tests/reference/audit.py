"""A job's tables compared with the exact reference, in every BY group and for every dependent."""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import polars as pl

from procreg.job.preconditions import STEPWISE_METHODS, SUBSET_METHODS
from tests.reference import expected as reference
from tests.reference.exact import ExactFit, compute_rank, make_zeros, to_floats, to_fractions
from tests.reference.searches import ExhaustiveSelection

DEFAULT_SIGNIFICANCE_LEVELS = {"forward": (0.5, None), "backward": (None, 0.1), "stepwise": (0.15, 0.15)}
# These print with fixed decimals, which hide rounding error. In any other column an exact 0 must be computed as 0.
FIXED_DECIMALS = (
    *("Prob", "HCProb", "DFB_", "DFFITS", "CooksD", "CovRatio", "RStudent", "HatDiagonal", "DW", "Autocorrelation"),
    *("RSquare", "AdjRSq", "Adjrsq", "Cp", "AIC", "BIC", "SBC", "PC", "ChiSq", "Statistic", "CorrB"),
    "SelectionSummary",
)


def find_mismatches(case, tables):
    groups = case.data.partition_by("g") if "by" in case.job else [case.data]
    usable = _find_usable_rows(case, case.data)
    levels = sorted(set(case.data.filter(usable)["c"]))
    with np.errstate(all="ignore"):
        for rows in groups:
            for dependent in case.dependents if _find_usable_rows(case, rows).any() else ():
                yield from _GroupComparison(case, rows, levels, dependent, tables).run()


def _find_usable_rows(case, rows):
    variables = {*case.dependents, *(name for effect in case.effects for name in effect.split("*"))}
    conditions = [pl.col(name).is_not_null() for name in variables]
    conditions += [pl.col("w") > 0] * ("weight" in case.job) + [pl.col("f") >= 1] * ("freq" in case.job)
    return rows.select(pl.all_horizontal(conditions).fill_null(False)).to_series().to_numpy()


class _GroupComparison:
    def __init__(self, case, rows, levels, dependent, tables):
        self.case, self.options, self.rows, self.dependent, self.tables = case, case.options, rows, dependent, tables
        self.alpha, self.method = self.options.get("alpha", 0.05), self.options.get("hccmethod", 0)
        has_intercept = not self.options["noint"]
        self.levels, coded_levels = levels, levels[:-1] if has_intercept else levels
        names_by_effect = [
            [f"c_{level}" for level in coded_levels] if effect == "c" else [effect] for effect in case.effects
        ]
        self.names = ["Intercept"] * has_intercept + [name for names in names_by_effect for name in names]
        self.effects = [[self.names.index(name) for name in names] for names in names_by_effect]
        self.used = _find_usable_rows(case, rows)
        used = rows.filter(self.used)
        x = np.array([self.build_design_row(row, self.names) for row in used.to_dicts()], object)
        weight = to_fractions(used["w"] if "weight" in case.job else [1] * len(used))
        frequency = used["f"].to_numpy().astype(int) if "freq" in case.job else np.ones(len(used), int)
        restriction = self.build_equation_matrix(case.restriction, self.names) if case.restriction else None
        self.full_fit = ExactFit(
            x, to_fractions(used[dependent]), weight, frequency.astype(object), has_intercept, restriction
        )
        self.variance = self.full_fit.sse / self.full_fit.error_df if self.full_fit.error_df > 0 else None

    def build_design_row(self, row, names):
        known = row.get("c") in self.levels
        row = row | {"Intercept": 1} | {f"c_{level}": row["c"] == level if known else None for level in self.levels}
        factors = [[row[part] for part in name.split("*")] for name in names]
        return (
            None
            if any(None in values for values in factors)
            else make_zeros(len(names)) + [to_fractions(f).prod() for f in factors]
        )

    @staticmethod
    def build_equation_matrix(rows, names):
        matrix = np.array([[Fraction(terms.get(name, 0)) for name in names] for terms, _ in rows], object)
        return matrix, to_fractions([constant for _, constant in rows])

    def get_table(self, name, **keys):
        frame = self.tables.get(name, pl.DataFrame())
        keys |= {"g": self.rows["g"][0], "Dependent": self.dependent, "_DEPVAR_": self.dependent}
        keys = {key: value for key, value in keys.items() if key in frame}
        return frame.filter(**keys) if keys else frame

    def describe_mismatch(self, subject, actual, expected):
        return f"{subject} of {self.rows['g'][0]}, {self.dependent}: {actual}, expected {expected}"

    def compare(self, name, expected, frame=None):
        frame = self.get_table(name) if frame is None else frame
        for column in expected.keys() & set(frame.columns):
            actual, expected_values = frame[column].cast(pl.Float64).to_numpy(), to_floats(expected[column])
            absolute_tolerance = 1e-7 * (column.startswith(FIXED_DECIMALS) or name in FIXED_DECIMALS)
            if (
                expected_values.shape not in ((), actual.shape)
                or not len(actual)
                or not np.allclose(actual, expected_values, 1e-6, absolute_tolerance, True)
            ):
                yield self.describe_mismatch(f"{name}.{column}", actual.tolist(), expected_values.tolist())

    def is_nearly_aliased(self):
        """If so, `singular` decides which columns are dropped, and rounding error exceeds the tolerance."""
        x = to_floats(self.full_fit.x) * np.sqrt(to_floats(self.full_fit.total_weight))[:, None]
        values = np.linalg.svd(x / np.maximum(np.linalg.norm(x, axis=0), 1e-300), compute_uv=False)
        return (values[: compute_rank(self.full_fit.x)] < 3e-5).any()

    def run(self):
        if self.is_nearly_aliased():
            return
        fit, names = self.full_fit, self.names
        if self.options["selection"] != "none":
            names = self.get_table("ParameterEstimates")["Variable"].to_list()
            fit = fit.select_columns(map(self.names.index, names))
            yield from self.compare_selection(frozenset(map(self.names.index, names)))
        yield from self.compare("ANOVA", reference.compute_anova(fit, self.options.get("lackfit")))
        yield from self.compare("FitStatistics", reference.compute_fit_statistics(fit, self.variance))
        yield from self.compare("DWStatistic", reference.compute_durbin_watson(fit))
        if "SpecTest" in self.tables and not fit.restriction:
            yield from self.compare("SpecTest", reference.compute_white_test(fit))
        variance_test = self.get_table("AssumptionTests", Test="Breusch-Pagan")
        yield from self.compare("AssumptionTests", {"Statistic": reference.compute_breusch_pagan(fit)}, variance_test)
        # Under restrictions, the choice of the aliased column that is set to 0 is arbitrary.
        is_unique = not fit.restriction or fit.rank + len(fit.restriction[1]) == len(names)
        if names and is_unique:
            yield from self.compare_parameters(fit, names)
            yield from self.compare_ridge(fit, names)
        yield from self.compare_observations(fit, names, is_unique)
        yield from self.compare_predictions(fit, names)
        yield from self.compare_tests(fit, names)

    def compare_parameters(self, fit, names):
        actual = self.get_table("ParameterEstimates")
        yield from self.compare(
            "Estimates", reference.compute_parameter_estimates(fit, self.alpha, self.method), actual[: len(names)]
        )
        if fit.restriction and compute_rank(fit.x) == len(names):
            yield from self.compare("Restrictions", reference.compute_lagrange_multipliers(fit), actual[len(names) :])
        for name, matrix in reference.compute_matrices(fit, self.method).items():
            yield from self.compare(name, dict(zip(names, matrix.T, strict=True)))

    def compare_ridge(self, fit, names):
        for constant in self.options.get("ridge", ()) if len(names) > 1 else ():
            if constant or fit.rank == len(names):
                b, rmse, inflation, errors = reference.compute_ridge(fit, constant)
                rows = {"RIDGE": dict(zip(names, b, strict=True)) | {"_RMSE_": rmse}}
                for option, row_type, values in (("outvif", "RIDGEVIF", inflation), ("outseb", "RIDGESEB", errors)):
                    rows |= {row_type: dict(zip(names[1:], values, strict=True))} if option in self.options else {}
                for row_type, expected in rows.items():
                    yield from self.compare(
                        row_type, expected, self.get_table("OUTEST", _TYPE_=row_type, _RIDGE_=constant)
                    )

    def compare_observations(self, fit, names, is_unique):
        actual, positions = self.get_table("OutputStatistics"), np.cumsum(self.used) - 1
        for index, row in enumerate(self.rows.to_dicts() if len(actual) else ()):
            expected = {"PredictedValue": np.nan, "Residual": np.nan, "CooksD": np.nan, "RStudent": np.nan}
            if (x := self.build_design_row(row, names)) is not None:
                if not (is_unique or self.used[index]):
                    continue
                weight = max(row["w"] or 0, 0) or np.nan if "weight" in self.case.job else 1
                expected |= reference.compute_prediction(fit, x, weight, self.alpha)
                if row[self.dependent] is not None:
                    expected["Residual"] = to_fractions(row[self.dependent])[()] - x @ fit.estimates
            if self.used[index]:
                expected |= reference.compute_influence(
                    fit, positions[index], names * is_unique, "CooksD" in actual or "RStudent" in actual
                )
            yield from self.compare("OutputStatistics", expected, actual[index])

    def compare_predictions(self, fit, names):
        for index, row in enumerate(self.case.job.get("predict", ())):
            if names and (x := self.build_design_row(row, names)) is not None:
                expected = reference.compute_prediction(fit, x, 1, self.alpha)
                if "weight" in self.case.job:  # these rows have no weight, so the individual limits are missing
                    expected |= dict.fromkeys(["LowerCL", "UpperCL"], np.nan)
                expected = expected if fit.is_estimable(x[None]) else dict.fromkeys(expected, np.nan)
                yield from self.compare("Predictions", expected, self.get_table("Predictions")[index])

    def compare_tests(self, fit, names):
        for label, equations in self.case.tests.items():
            in_model = all(name in names for terms, _ in equations for name in terms)
            expected = in_model and reference.compute_f_test(fit, *self.build_equation_matrix(equations, names))
            yield from self.compare(
                "TestANOVA", expected or {"FValue": np.nan}, self.get_table("TestANOVA", Test=label)
            )

    def compare_selection(self, selected):
        options, method, size = self.options, self.options["selection"], len(self.effects)
        search = ExhaustiveSelection(self.full_fit, self.effects, options.get("include", 0))
        min_size = max(search.include, options.get("start", 0))
        if method in SUBSET_METHODS:
            yield from self.compare_subsets(search, range(max(min_size, 1), size + 1), selected)
            return
        start = search.build_leading_model(size if method == "backward" else min_size)
        if method in STEPWISE_METHODS:
            entry_level, stay_level = (
                options.get("slentry", DEFAULT_SIGNIFICANCE_LEVELS[method][0]),
                options.get("slstay", DEFAULT_SIGNIFICANCE_LEVELS[method][1]),
            )
            path = search.select_by_significance(start, entry_level, stay_level)[: 1 + options.get("maxstep", 3 * size)]
        else:
            path = search.select_by_swapping(start, size, max if method == "maxr" else min)
        if selected != path[-1]:
            yield self.describe_mismatch("selection", sorted(selected), list(map(sorted, path)))
            return
        if method in STEPWISE_METHODS and len(path) > 1:
            f = [search.compute_f_test(*sorted(pair, key=len)).f_value for pair in pairwise(path)]
            yield from self.compare("SelectionSummary", {"FValue": f})
        for step, model in enumerate(path):
            if step or search.list_effects(model):
                fit = search.fit(model)
                yield from self.compare(
                    "SelANOVA", reference.compute_anova(fit, False), self.get_table("SelANOVA", Step=step)
                )
                expected = reference.compute_parameter_estimates(fit, self.alpha, 0) if model else {}
                yield from self.compare("SelParmEst", expected, self.get_table("SelParmEst", Step=step))

    def compare_subsets(self, search, sizes, selected):
        method, best, actual = self.options["selection"], self.options.get("best"), self.get_table("SubsetSelSummary")
        models = [model for size in sizes for model in search.rank_subsets(size)[:best]]
        criteria = {model: reference.compute_criteria(search.fit(model), self.variance) for model in models}
        if method != "rsquare":
            fits = {model: search.fit(model) for model in models}
            cp = {model: fit.sse + 2 * fit.rank * (self.variance or 0) for model, fit in fits.items()}
            mse = {model: fit.sse / fit.error_df if fit.error_df else np.inf for model, fit in fits.items()}
            models = sorted(models, key=(cp if method == "cp" else mse).get)[:best]
        expected_names = [" ".join(self.names[j] for j in sorted(model - search.base)) for model in models]
        if expected_names != actual["VarsInModel"].to_list() or (
            models and method != "rsquare" and selected != models[0]
        ):
            yield self.describe_mismatch("subsets", actual["VarsInModel"].to_list(), expected_names)
            return
        for index, model in enumerate(models):
            estimates = dict(zip([self.names[j] for j in sorted(model)], search.fit(model).estimates, strict=True))
            yield from self.compare("SubsetSelSummary", criteria[model] | estimates, actual[index])
