"""The tables of `tests` and `mtests`."""

from collections.abc import Iterator, Sequence

import numpy as np

from procreg.document.formats import BEST, FOUR_DECIMALS, SHORT, STATISTIC, Fixed, format_integer, format_p_value
from procreg.document.formatted import ParagraphStyle
from procreg.document.table import Column, Item, Table
from procreg.listing.table_builder import TableBuilder, build_note, format_combination
from procreg.listing.tables.matrices import build_method_note
from procreg.listing.tables.residual_tests import build_chi_square_columns
from procreg.model.fit_result import FitResult
from procreg.model.hypotheses import Hypothesis
from procreg.model.inference import UNTESTABLE_MTEST_REASON, UNTESTABLE_REASON, HypothesisResult, MultivariateResult
from procreg.stats.arrays import BoolArray, FloatArray
from procreg.stats.canonical import CanonicalCorrelations
from procreg.stats.covariance import Covariance

MULTIVARIATE_STATISTICS = ("Wilks' Lambda", "Pillai's Trace", "Hotelling-Lawley Trace", "Roy's Greatest Root")
RELATION_BY_SIDE = {1: ">", -1: "<", 0: "≠"}
P_VALUE_HEADER_BY_SIDE = {1: "Pr > t", -1: "Pr < t", 0: "Pr > |t|"}


def format_null_hypothesis(hypothesis: Hypothesis, names: Sequence[str]) -> str:
    """Return the equations, as in `x1 = 0, x2 = 0`."""
    return _format_equations(hypothesis, names, "=")


def format_alternative(hypothesis: Hypothesis, names: Sequence[str]) -> str:
    """Return the alternative, as in `x1 > 0`."""
    return _format_equations(hypothesis, names, RELATION_BY_SIDE[hypothesis.side])


def _format_equations(hypothesis: Hypothesis, names: Sequence[str], relation: str) -> str:
    equations = zip(hypothesis.matrix, hypothesis.constants.tolist(), strict=True)
    return ", ".join(f"{format_combination(row, names, BEST)} {relation} {BEST(value)}" for row, value in equations)


def build_test_tables(result: FitResult, test: HypothesisResult) -> Iterator[Item]:
    """Yield TestANOVA, ACovTestANOVA and TestT. A one-sided test has only the last."""
    hypothesis, fit = test.hypothesis, result.fit
    title = f"Test {hypothesis.label} Results for Dependent Variable {result.dependent}"
    if not hypothesis.side:
        builder = TableBuilder(result.has_rows, 2)
        columns = [
            _build_label_column(builder, hypothesis),
            builder.build_texts("Source", "Source", ["Numerator", "Denominator"]),
            builder.stack_rows("DF", "DF", [test.f_test.df, fit.error_df], format_integer),
            builder.stack_rows("MS", "Mean Square", [test.mean_square, fit.mse]),
            builder.stack_rows("FValue", "F Value", [test.f_test.statistic, None], STATISTIC),
            builder.stack_rows("ProbF", "Pr > F", [test.f_test.p_value, None], format_p_value),
        ]
        yield builder.build_table("TestANOVA", title, columns)
        text = f"Null hypothesis: {format_null_hypothesis(hypothesis, result.model.parameter_names)}"
        yield build_note(result.has_rows, text, ParagraphStyle.PLAIN)
    if not hypothesis.side and test.robust_test and test.robust_covariance:
        builder = TableBuilder(result.has_rows)
        columns = [_build_label_column(builder, hypothesis), *build_chi_square_columns(builder, test.robust_test)]
        covariance = test.robust_covariance
        columns.append(builder.build_texts("CovarianceMethod", "", [covariance.method], is_printed=False))
        robust_title = f"Test {hypothesis.label} Results using {covariance.family} Covariance Estimates"
        yield builder.build_table("ACovTestANOVA", robust_title, columns)
        yield from build_method_note(result.has_rows, covariance)
    if test.contrasts:
        yield _build_t_table(result, test, title if hypothesis.side else f"Test {hypothesis.label} as a t Test")
    yield build_note(test.is_untestable, f"This test {UNTESTABLE_REASON}")


def _build_label_column(builder: TableBuilder, hypothesis: Hypothesis) -> Column:
    return builder.build_texts("Test", "", [hypothesis.label] * builder.row_mask.shape[1], is_printed=False)


def _describe_method(covariance: Covariance) -> str:
    if covariance.is_robust:
        return f"{covariance.method} t"
    return f"{covariance.method} z (approximation)" if covariance.method else "Exact t"


def _build_t_table(result: FitResult, test: HypothesisResult, title: str) -> Table:
    hypothesis = test.hypothesis
    covariances, contrasts = zip(*test.contrasts, strict=True)
    builder = TableBuilder(result.has_rows, len(contrasts))
    df = np.column_stack([covariance.df for covariance in covariances])
    alternative = format_alternative(hypothesis, result.model.parameter_names)
    critical_header, p_value_header = (
        f"Critical Value at {BEST(result.options.alpha)}",
        P_VALUE_HEADER_BY_SIDE[hypothesis.side],
    )
    columns = [
        _build_label_column(builder, hypothesis),
        builder.build_texts("Alternative", "", [alternative] * len(contrasts), is_printed=False),
        builder.build_texts(
            "Method", "Method", list(map(_describe_method, covariances)), is_printed=len(contrasts) > 1
        ),
        builder.stack_rows("Estimate", "Estimate", [contrast.estimate for contrast in contrasts]),
        builder.build_numbers("NullValue", "Null Value", hypothesis.constants[0], BEST),
        builder.stack_rows("StdErr", "Standard Error", [contrast.standard_error for contrast in contrasts]),
        builder.build_integers(
            "DF", "DF", np.where(np.isinf(df), np.nan, df), overrides=builder.build_override(np.isinf(df))
        ),
        builder.stack_rows("tValue", "t Value", [contrast.t_value for contrast in contrasts], FOUR_DECIMALS),
        builder.stack_rows(
            "Critical", critical_header, [contrast.critical_value for contrast in contrasts], FOUR_DECIMALS
        ),
        builder.stack_rows("Probt", p_value_header, [contrast.p_value for contrast in contrasts], format_p_value),
    ]
    return builder.build_table("TestT", f"{title}\nAlternative: {alternative}", columns)


def build_multivariate_tables(result: MultivariateResult, has_rows: BoolArray) -> Iterator[Item]:
    """Yield the tables of PRINT and CANPRINT, then MultStat and its notes."""
    if "print" in result.hypothesis.options:
        yield _build_sscp_table(result, "ErrorSSCP", "Error Matrix (E)", result.test.error_matrix)
        yield _build_sscp_table(result, "HypothesisSSCP", "Hypothesis Matrix (H)", result.test.hypothesis_matrix)
    if result.canonical:
        yield from _build_canonical_tables(result.hypothesis.hypothesis, result.canonical)
    test, builder = result.test, TableBuilder(has_rows, len(MULTIVARIATE_STATISTICS))
    dimensions = {"S": test.s, "M": test.m, "N": test.n}

    def format_title(group: int) -> str:
        method = "Exact F Statistics" if test.s[group] == 1 else "F Approximations"
        line = " ".join(f"{name}={BEST(values[group])}" for name, values in dimensions.items())
        return f"Multivariate Statistics and {method}\n{line}"

    columns = [
        _build_label_column(builder, result.hypothesis.hypothesis),
        builder.build_texts("Statistic", "Statistic", MULTIVARIATE_STATISTICS),
        builder.build_numbers("Value", "Value", test.statistics, Fixed(14, 8)),
        builder.build_numbers("FValue", "F Value", test.f_value, STATISTIC),
        builder.build_numbers("NumDF", "Num DF", test.numerator_df, SHORT),
        builder.build_numbers("DenDF", "Den DF", test.denominator_df, SHORT),
        builder.build_numbers("ProbF", "Pr > F", test.p_value, format_p_value),
        *(builder.build_numbers(name, "", values, is_printed=False) for name, values in dimensions.items()),
    ]
    yield builder.build_table("MultStat", format_title, columns)
    yield build_note(result.is_tested & (test.s > 1), "F Statistic for Roy's Greatest Root is an upper bound.")
    yield build_note(result.is_tested & (test.s == 2), "F Statistic for Wilks' Lambda is exact.")
    yield build_note(has_rows & ~result.is_tested, f"This test {UNTESTABLE_MTEST_REASON}")


def _build_sscp_table(result: MultivariateResult, name: str, title: str, matrix: FloatArray) -> Table:
    builder = TableBuilder(result.is_tested, matrix.shape[1])
    columns = [
        builder.build_numbers(f"Col{index + 1}", "", matrix[:, :, index], BEST) for index in range(matrix.shape[2])
    ]
    return builder.build_table(name, title, [_build_label_column(builder, result.hypothesis.hypothesis), *columns])


def _build_canonical_tables(hypothesis: Hypothesis, canonical: CanonicalCorrelations) -> Iterator[Table]:
    builder, six_decimals = TableBuilder(canonical.is_present), Fixed(9, 6)
    root_numbers = np.arange(1, canonical.is_present.shape[1] + 1)[None]
    keys = [_build_label_column(builder, hypothesis), builder.build_integers("Number", "", root_numbers, is_stub=True)]
    columns = [
        builder.build_numbers("CanCorr", "Canonical Correlation", canonical.correlations, six_decimals),
        builder.build_numbers("AdjCanCorr", "Adjusted Canonical Correlation", canonical.adjusted, six_decimals),
        builder.build_numbers("StdErr", "Approximate Standard Error", canonical.standard_errors, six_decimals),
        builder.build_numbers("SqCanCorr", "Squared Canonical Correlation", canonical.squares, six_decimals),
    ]
    yield builder.build_table("CanCorr", "Canonical Correlations", [*keys, *columns])
    is_last = np.isnan(canonical.differences)
    columns = [
        builder.build_numbers("Eigenvalue", "Eigenvalue", canonical.eigenvalues, FOUR_DECIMALS),
        builder.build_numbers(
            "Difference", "Difference", canonical.differences, FOUR_DECIMALS, overrides=builder.build_override(is_last)
        ),
        builder.build_numbers("Proportion", "Proportion", canonical.proportions, FOUR_DECIMALS),
        builder.build_numbers("Cumulative", "Cumulative", canonical.cumulative_proportions, FOUR_DECIMALS),
        builder.build_numbers("LikelihoodRatio", "Likelihood Ratio", canonical.likelihood_ratios, Fixed(11, 8)),
        builder.build_numbers("FValue", "Approximate F Value", canonical.f_value, STATISTIC),
        builder.build_numbers("NumDF", "Num DF", canonical.numerator_df, SHORT),
        builder.build_numbers("DenDF", "Den DF", canonical.denominator_df, SHORT),
        builder.build_numbers("ProbF", "Pr > F", canonical.p_value, format_p_value),
    ]
    title = "Eigenvalues of Inv(E)*H\nEach F tests that this canonical correlation and all that follow are zero"
    yield builder.build_table("Eigenvalues", title, [*keys, *columns])
