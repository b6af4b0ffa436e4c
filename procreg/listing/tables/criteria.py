"""The names and formats of the fit criteria, which several tables share."""

from typing import NamedTuple

from procreg.document.formats import FOUR_DECIMALS, GENERAL, R_SQUARE, Fixed, NumberFormat
from procreg.document.table import Column
from procreg.job.options import Options
from procreg.stats.criteria import Criteria


class CriterionColumn(NamedTuple):
    """How one criterion is stored and printed."""

    name: str
    header: str
    format: NumberFormat


def _format_prediction_error(value: float) -> str:
    return FOUR_DECIMALS(value) if value >= 0.01 else GENERAL(value)


# By option, in the order that SAS prints them.
CRITERION_COLUMNS = {
    "rsquare": CriterionColumn("RSquare", "R-Square", R_SQUARE),
    "adjrsq": CriterionColumn("Adjrsq", "Adjusted R-Square", R_SQUARE),
    "cp": CriterionColumn("Cp", "C(p)", Fixed(8, 4)),
    "aic": CriterionColumn("AIC", "AIC", FOUR_DECIMALS),
    "bic": CriterionColumn("BIC", "BIC", FOUR_DECIMALS),
    "gmsep": CriterionColumn("GMSEP", "Estimated MSE of Prediction", _format_prediction_error),
    "jp": CriterionColumn("Jp", "J(p)", _format_prediction_error),
    "mse": CriterionColumn("MSE", "MSE", GENERAL),
    "rmse": CriterionColumn("RootMSE", "Root MSE", GENERAL),
    "pc": CriterionColumn("PC", "PC", FOUR_DECIMALS),
    "sbc": CriterionColumn("SBC", "SBC", Fixed(11, 5)),
    "sp": CriterionColumn("Sp", "S(p)", GENERAL),
    "sse": CriterionColumn("SSE", "SSE", GENERAL),
}


def list_requested_criteria(options: Options) -> list[str]:
    """Return the criteria that `options` name."""
    return [option for option in CRITERION_COLUMNS if getattr(options, option, False)]


def build_criterion_column(option: str, criteria: Criteria) -> Column:
    """Return a column with a row for each model of `criteria`."""
    name, header, format = CRITERION_COLUMNS[option]
    return Column(name, header, getattr(criteria, option), format)
