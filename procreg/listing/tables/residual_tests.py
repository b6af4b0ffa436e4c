"""The tests of what the model assumes of its errors."""

from collections.abc import Iterator

import numpy as np

from procreg.document.formats import FOUR_DECIMALS, Fixed, format_p_value
from procreg.document.table import Column, Item
from procreg.listing.table_builder import TableBuilder, build_note
from procreg.listing.tables.observations import THREE_DECIMALS
from procreg.model.fit_result import FitResult
from procreg.stats.residual_tests import MAX_SHAPIRO_WILK_SIZE, TestStatistic

CHI_SQUARE = Fixed(10, 2)
DURBIN_WATSON_NOTE = (
    "Pr<DW is the p-value for testing positive autocorrelation, and Pr>DW is the p-value for testing negative"
    " autocorrelation."
)


def build_chi_square_columns(builder: TableBuilder, test: TestStatistic) -> list[Column]:
    """Return DF, ChiSq and ProbChiSq."""
    return [
        builder.build_integers("DF", "DF", test.df),
        builder.build_numbers("ChiSq", "Chi-Square", test.statistic, CHI_SQUARE),
        builder.build_numbers("ProbChiSq", "Pr > ChiSq", test.p_value, format_p_value),
    ]


def build_specification_test(result: FitResult) -> Iterator[Item]:
    """Yield SpecTest."""
    if not result.white_test:
        return
    builder = TableBuilder(result.has_rows)
    title = "Test of First and Second Moment Specification"
    yield builder.build_table("SpecTest", title, build_chi_square_columns(builder, result.white_test))
    if result.options.hccmethod and not result.covariance.is_robust:
        text = f"HC{result.options.hccmethod} applies to the robust form of `tests`. This test does not use it."
        yield build_note(result.has_rows, text)


def build_durbin_watson(result: FitResult) -> Iterator[Item]:
    """Yield DWStatistic."""
    if not (test := result.durbin_watson):
        return
    builder = TableBuilder(result.has_rows)
    columns = [builder.build_numbers("DW", "Durbin-Watson D", test.statistic, THREE_DECIMALS)]
    if test.tail_areas is not None:
        columns += [
            builder.build_numbers("ProbLT", "Pr < DW", test.tail_areas[:, 0], format_p_value),
            builder.build_numbers("ProbGT", "Pr > DW", test.tail_areas[:, 1], format_p_value),
        ]
    columns += [
        builder.build_integers("NObs", "Number of Observations", result.fit.n),
        builder.build_numbers("Autocorrelation", "1st Order Autocorrelation", test.autocorrelation, THREE_DECIMALS),
    ]
    yield builder.build_table(
        "DWStatistic", "", columns, toc_label="Durbin-Watson Statistic", pair_counts=(len(columns),)
    )
    if test.tail_areas is not None:
        yield build_note(result.has_rows, DURBIN_WATSON_NOTE)


def build_assumption_tests(result: FitResult) -> Iterator[Item]:
    """Yield AssumptionTests."""
    if not (result.shapiro_wilk and result.jarque_bera and result.breusch_pagan):
        return
    tests = result.shapiro_wilk, result.jarque_bera, result.breusch_pagan
    is_large = result.fit.n > MAX_SHAPIRO_WILK_SIZE
    builder = TableBuilder(np.column_stack([~is_large, is_large, np.ones_like(is_large)]) & result.has_rows[:, None])
    df = np.column_stack([test.df for test in tests])
    columns = [
        builder.build_texts("Assumption", "Assumption", ["Normal errors", "Normal errors", "Constant variance"]),
        builder.build_texts("Test", "Test", ["Shapiro-Wilk", "Jarque-Bera", "Breusch-Pagan"], is_stub=False),
        builder.stack_rows("Statistic", "Statistic", [test.statistic for test in tests], FOUR_DECIMALS),
        builder.build_integers("DF", "DF", df, overrides=builder.build_override(np.isnan(df))),
        builder.stack_rows("Prob", "p Value", [test.p_value for test in tests], format_p_value),
    ]
    yield builder.build_table("AssumptionTests", "Tests of Assumptions", columns)
    yield build_note(
        result.has_rows, "A small p value is evidence against the assumption. Breusch-Pagan is studentized."
    )
    yield build_note(is_large, "Shapiro-Wilk's p value holds up to 5,000 observations, so Jarque-Bera takes its place.")
