"""Declare a table for all BY groups at once, from arrays of (groups, rows)."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from procreg.document.formats import (
    GENERAL,
    STATISTIC,
    NumberFormat,
    format_confidence_level,
    format_integer,
    format_p_value,
)
from procreg.document.formatted import ParagraphStyle
from procreg.document.table import BLANK, CellOverride, Column, Notes, Table
from procreg.model.parameters import TTests
from procreg.stats.arrays import BoolArray, FloatArray


class TableBuilder:
    """Builds the columns of a table. Keyword arguments of its methods go to Column or Table."""

    def __init__(self, row_mask: BoolArray, rows_per_group: int = 1) -> None:
        """`row_mask` says which rows each group has: (groups, rows), or (groups,) with `rows_per_group`."""
        self.row_mask = row_mask if row_mask.ndim == 2 else np.repeat(row_mask[:, None], rows_per_group, axis=1)
        self.group, self.row_index = np.nonzero(self.row_mask)

    @cached_property
    def _has_all_rows(self) -> bool:
        return bool(self.row_mask.all())

    def flatten(self, values: NDArray[Any] | float) -> NDArray[Any]:
        """Return a value for each table row, from (groups, rows), (1, rows), (groups,) or a scalar."""
        array = np.asarray(values)
        cells = np.broadcast_to(array[:, None] if array.ndim == 1 else array, self.row_mask.shape)
        return cells.reshape(-1) if self._has_all_rows else cells[self.row_mask]

    def build_numbers(
        self, name: str, header: str, values: FloatArray | float, format: NumberFormat = GENERAL, **settings: Any
    ) -> Column:
        """Return a numeric column."""
        return Column(name, header, self.flatten(values), format, **settings)

    def build_integers(self, name: str, header: str, values: NDArray[Any] | float, **settings: Any) -> Column:
        """Return a column of counts or degrees of freedom."""
        return self.build_numbers(name, header, np.asarray(values, float), format_integer, **settings)

    def build_texts(
        self, name: str, header: str, texts: Sequence[str], is_stub: bool = True, **settings: Any
    ) -> Column:
        """Return a column with the same text for each row in every group."""
        return Column(
            name, header, pl.Series(texts, dtype=pl.String).gather(self.row_index), is_stub=is_stub, **settings
        )

    def stack_rows(
        self, name: str, header: str, rows: Sequence[FloatArray | None], format: NumberFormat = GENERAL
    ) -> Column:
        """Return a numeric column from a (groups,) array for each row. None is a cell that does not apply."""
        values = np.column_stack([np.full(len(self.row_mask), np.nan) if row is None else row for row in rows])
        is_blank = np.array([row is None for row in rows])
        overrides = self.build_override(is_blank[None]) if is_blank.any() else ()
        return self.build_numbers(name, header, values, format, overrides=overrides)

    def build_override(self, cell_mask: BoolArray, template: str = BLANK) -> tuple[CellOverride, ...]:
        """Return the `overrides` of a column that prints the cells of `cell_mask` as `template`."""
        return (CellOverride(self.flatten(cell_mask), template),)

    def build_t_tests(self, tests: TTests, prefix: str = "", span: str = "", symbol: str = "t") -> list[Column]:
        """Return the standard error, the test statistic and its p-value."""
        return [
            self.build_numbers(f"{prefix}StdErr", "Standard Error", tests.standard_errors, span=span),
            self.build_numbers(f"{prefix}{symbol}Value", f"{symbol} Value", tests.t_value, STATISTIC, span=span),
            self.build_numbers(f"{prefix}Prob{symbol}", f"Pr > |{symbol}|", tests.p_value, format_p_value, span=span),
        ]

    def build_limits(self, tests: TTests, alpha: float, prefix: str = "", span: str = "") -> list[Column]:
        """Return the two confidence limits, or no columns if `tests` has none."""
        span = f"{span} {format_confidence_level(alpha)} Confidence Limits".strip()
        sides = zip(("Lower", "Upper"), tests.limits or (), strict=False)
        resolution = self.flatten(tests.standard_errors) if tests.limits else None
        return [
            self.build_numbers(f"{prefix}{side}CL", "", values, span=span, resolution=resolution)
            for side, values in sides
        ]

    def build_matrix(
        self, names: Sequence[str], values: FloatArray, format: NumberFormat, name_mask: BoolArray, span: str = ""
    ) -> list[Column]:
        """Return a column for each name, from (groups, rows, names). `name_mask` says which names each group has."""
        columns = []
        for index, name in enumerate(names):
            overrides = () if name_mask[:, index].all() else self.build_override(~name_mask[:, index])
            cells = np.where(name_mask[:, [index]], values[:, :, index], np.nan)
            columns.append(
                self.build_numbers(name, name, cells, format, span=span, overrides=overrides, is_user_named=True)
            )
        return columns

    def build_table(
        self, name: str, title: str | Callable[[int], str], columns: Sequence[Column], **settings: Any
    ) -> Table:
        """Return the table of `columns`."""
        return Table(name, title, self.group, columns, **settings)


def build_note(group_mask: BoolArray, text: str, style: ParagraphStyle = ParagraphStyle.NOTE) -> Notes:
    """Return a paragraph that is printed in the groups of `group_mask`."""
    applies = group_mask.tolist()
    return Notes(lambda group: [text] if applies[group] else [], style)


def format_combination(coefficients: FloatArray, names: Sequence[str], format: NumberFormat) -> str:
    """Return a linear combination such as `1.5 * a - b`. An empty name is a constant."""
    text = ""
    for coefficient, name in zip(coefficients.tolist(), names, strict=True):
        if coefficient == 0:
            continue
        if text:
            text += " - " if coefficient < 0 else " + "
        elif coefficient < 0:
            text = "-"
        if not name:
            text += format(abs(coefficient))
        else:
            text += name if abs(coefficient) == 1 else f"{format(abs(coefficient))} * {name}"
    return text or "0"
