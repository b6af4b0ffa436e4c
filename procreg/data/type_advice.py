"""Errors and advice for a value that does not have the type or the unit that the job needs."""

import json
import re

import polars as pl

from procreg.data.roles import Roles
from procreg.data.source import NotNumericError, TemporalType
from procreg.errors import DataError, JobError
from procreg.expressions.ast import Expression
from procreg.expressions.column_types import DATE, get_exact_name
from procreg.expressions.parser import quote_column_name
from procreg.expressions.scope import DerivedColumn
from procreg.job.spec import StepSpec
from procreg.values.dates import MINUTES_FORMAT

# The unit, and the expression that gives it.
TEMPORAL_CONVERSIONS: dict[TemporalType, tuple[str, str]] = {
    "date": ("days", "days_between('2000-01-01', {})"),
    "timestamp": ("days", "days_between('2000-01-01', {})"),
    "instant": ("days", "days_between('2000-01-01T00:00Z', {})"),
    "duration": ("seconds", "epoch({})"),
}


def add_role_advice(error: NotNumericError, roles: Roles, where: Expression | None) -> DataError:
    """Return `error` with the advice that fits the role of its column."""
    name = error.column
    if error.temporal_type:
        return DataError(error.place, f"{error.reason} {_advise_conversion(name, error.temporal_type, roles, where)}")
    hint = " If such cells stand for missing values, list them under `missing:` in `data`."
    if any(name in model.regressors for model in roles.models):
        hint = f" To use its categories as regressors, add `class: [{name}]`.{hint}"
    elif not roles.is_fitted_column(name):
        hint = f" To compare it as text, write cast({quote_column_name(name)} as text).{hint}"
    return DataError(error.place, error.reason + hint)


def build_derived_type_error(column: DerivedColumn, frame: pl.DataFrame) -> JobError:
    """Return the error for a derived `column` of `frame` that the model uses, and that is not a number."""
    dtype, expression = frame[column.name].dtype, column.expression
    if not dtype.is_temporal():
        hint = f"Derive a number, or for categories add `class: [{column.name}]`."
        return JobError(expression.location, f"this gives text, where the model needs a number. {hint}")
    date_type: TemporalType = "instant" if get_exact_name(column.name) in frame.columns else "date"
    unit, template = TEMPORAL_CONVERSIONS["duration" if dtype in (pl.Duration, pl.Time) else date_type]
    entry = _format_derive_entry(column.name, template.format(expression.text))
    reason = "this gives a date or a time, where the model needs a number."
    return JobError(expression.location, f"{reason} To fit it in {unit}, write `{entry}`.")


def validate_time_literals(step: StepSpec, roles: Roles, date_format: str | None) -> None:
    """Reject '2:30', which an expression reads as hours and minutes, if the data's 2:30 is minutes and seconds."""
    column_types = [*roles.column_types.values(), *(view_type for _, view_type in roles.views.values())]
    if date_format != MINUTES_FORMAT or DATE not in column_types:
        return
    for expression in filter(None, [*step.derive.values(), step.where]):
        if match := re.search(r"'(\d+):(\d\d)'", expression.text):
            hours, minutes = divmod(int(match[1]), 60)
            reason = f"{match[0]} would be hours and minutes, unlike the data. Write '{hours}:{minutes:02}:{match[2]}'."
            raise JobError(expression.location, reason)


def _format_derive_entry(name: str, expression: str) -> str:
    """Return `name: "expression"` as YAML that is valid in a block or a flow mapping."""
    key = name if re.fullmatch(r"[^\W\d]\w*", name) else json.dumps(name, ensure_ascii=False)
    return f"{key}: {json.dumps(expression, ensure_ascii=False)}"


def _advise_conversion(name: str, temporal_type: TemporalType, roles: Roles, where: Expression | None) -> str:
    unit, template = TEMPORAL_CONVERSIONS[temporal_type]
    expression = template.format(quote_column_name(name))
    origin_note = "" if temporal_type == "duration" else " The date sets the origin, and so the intercept."
    # A derived column of the same name needs no other change, but `where` and the labels would see it too.
    other_uses = [*roles.by, *roles.id, *roles.keep, *(where.iter_column_names() if where else ())]
    is_shared = name.casefold() in map(str.casefold, other_uses)
    entry = _format_derive_entry(f"{name}_{unit}" if is_shared else name, expression)
    addition = f"`{entry}` as the last line of `derive`" if roles.derived else f"`derive: {{{entry}}}`"
    replacement = ", and use that column in the model" if is_shared else ""
    return f"To fit it in {unit}, add {addition}{replacement}.{origin_note}"
