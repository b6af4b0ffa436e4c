"""Apply a function to converted arguments, and to their exact forms."""

from collections.abc import Sequence

import polars as pl

from procreg.expressions.column_types import DATE, NUMBER, TEXT
from procreg.expressions.exact import convert_to_integers
from procreg.expressions.functions import (
    COMPARISONS,
    FLOAT32_OPERATIONS,
    INSTANT_OPERATIONS,
    INTEGER_OPERATIONS,
    SELECTORS,
    TYPE_VARIABLE,
    Function,
)
from procreg.expressions.operands import Vector


def apply_function(name: str, function: Function, arguments: Sequence[Vector], row_count: int) -> Vector:
    """Return `function` of `arguments`, which have its parameter types."""
    values = _compute_values(function, [argument.values for argument in arguments], row_count)
    if function.return_type is NUMBER:
        values = values.cast(pl.Float64)
    parameter_types = function.expand_parameter_types(len(arguments))
    exact_dtypes = [
        argument.exact.dtype
        for argument, parameter_type in zip(arguments, parameter_types, strict=True)
        if argument.exact is not None and _supports_exact_form(name, argument.exact.dtype)
        if name != "case" or parameter_type is TYPE_VARIABLE
    ]
    if not exact_dtypes or function.return_type is TEXT:
        return Vector(values)
    exact_dtype = next((dtype for dtype in exact_dtypes if dtype == pl.Datetime), exact_dtypes[0])
    exact_type = DATE if exact_dtype == pl.Datetime else NUMBER
    exact_arguments = []
    for argument, parameter_type in zip(arguments, parameter_types, strict=True):
        is_converted = parameter_type is TYPE_VARIABLE or (parameter_type is exact_type and name != "case")
        exact_arguments.append(_get_exact_form(argument, exact_dtype) if is_converted else argument.values)
    return _apply_exactly(name, function, arguments, exact_arguments, values)


def _compute_values(function: Function, arguments: Sequence[pl.Series], row_count: int) -> pl.Series:
    columns = {str(index): argument for index, argument in enumerate(arguments)}
    frame = pl.DataFrame(columns) if columns else pl.DataFrame(height=row_count)
    return frame.with_columns(result=function.build(*map(pl.col, columns)))["result"]


def _supports_exact_form(name: str, dtype: pl.DataType) -> bool:
    if name in COMPARISONS or name in SELECTORS:
        return True
    if dtype == pl.Datetime:
        return name in INSTANT_OPERATIONS
    return name in (FLOAT32_OPERATIONS if dtype == pl.Float32 else INTEGER_OPERATIONS)


def _get_exact_form(argument: Vector, dtype: pl.DataType) -> pl.Series:
    """Return `argument` as `dtype`, or null where it has no such form."""
    if argument.exact is not None and argument.exact.dtype == dtype:
        return argument.exact
    if dtype == pl.Int128:
        return convert_to_integers(argument.values)
    if dtype == pl.Float32 and argument.is_literal:  # 0.3 then means the Float32 that 0.3 was stored as
        return argument.values.cast(pl.Float32)
    return pl.repeat(None, len(argument.values), dtype=dtype, eager=True)


def _apply_exactly(
    name: str, function: Function, arguments: Sequence[Vector], exact_arguments: Sequence[pl.Series], values: pl.Series
) -> Vector:
    """Correct `values` in the rows where every argument has an exact form or is null."""
    pairs = [(argument.values, exact) for argument, exact in zip(arguments, exact_arguments, strict=True)]
    if name == "coalesce":
        exact = exact_arguments[-1]
        for argument_values, argument_exact in reversed(pairs[:-1]):
            exact = argument_exact.zip_with(argument_values.is_not_null(), exact)
        return Vector(values, exact)
    exact = _compute_values(function, exact_arguments, len(values))
    if name == "case":
        return Vector(values, exact)
    is_exact = pl.all_horizontal(form.is_not_null() | plain.is_null() for plain, form in pairs)
    exact = pl.select(pl.when(is_exact).then(exact)).to_series()
    if name in SELECTORS:  # return the argument that the exact forms select
        selected = pl.coalesce(pl.when(form == exact).then(plain) for plain, form in pairs)
        return Vector(pl.select(pl.when(is_exact).then(selected).otherwise(values)).to_series(), exact)
    if exact.dtype in (pl.Datetime, pl.Float32):
        return Vector(values, exact)
    if exact.dtype == pl.Int128:  # x % 0 is null here, and must stay invalid
        return Vector(exact.cast(pl.Float64).fill_null(values), exact)
    return Vector(pl.select(pl.when(is_exact).then(exact.cast(pl.Float64)).otherwise(values)).to_series())
