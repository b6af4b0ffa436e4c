"""The search for rows that summarize a whole table: a grand total, or a block of statistics at its end."""

import math
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import polars as pl

from procreg.data.parsing.row_shapes import CELL_SEPARATOR
from procreg.data.parsing.totals.evidence import (
    MIN_TOTAL_TO_TERM_RATIO,
    Evidence,
    Statistic,
)
from procreg.data.parsing.totals.segment import (
    MAX_CHANCE,
    SAMPLE_ROW_COUNT,
    Link,
    RunningSums,
    Segment,
    Total,
    is_close,
    is_distinctive,
)

MAX_EDGE_CHANCE = 1e-3  # for the first or last row, which is a single trial
MAX_EXACT_EDGE_CHANCE = 0.25  # for such a row if each of its values is exactly the sum
TAIL_ROW_COUNT = 12  # each of them is tried as the start of a block of statistics
MAX_UNKNOWN_STATISTICS = 3
MAX_STATISTIC_DISTANCE = 2  # rows; matches that lie further apart do not confirm each other
MAX_OTHER_COLUMNS = 4
MIN_TERM_COUNT = 3  # 1, 2, 3 is no total


def find_grand_total(segment: Segment, row: int, table_sums: RunningSums, is_edge: bool) -> Total | None:
    """Return the total in `row` if that row is the sum or mean of all other data rows of the table."""
    values = segment.frame.row(row)
    others = table_sums.add(RunningSums.from_frame(segment.frame.slice(row, 1)), -1)
    for statistic in (Statistic.SUM, Statistic.MEAN) if is_edge else (Statistic.SUM,):
        cells = zip(values, others.sums, others.counts, segment.digits, strict=True)
        if not any(
            value and count >= MIN_TERM_COUNT and is_close(value, total, count, statistic, digit, total)
            for value, total, count, digit in cells
        ):
            continue
        terms = segment.select_data(row - SAMPLE_ROW_COUNT // 2, row + SAMPLE_ROW_COUNT // 2, excluded=[row])
        if evidence := segment.weigh_row(row, statistic, others.compute(statistic), others.counts, terms):
            label_factor = segment.weigh_label(row)
            is_sum = statistic is Statistic.SUM
            max_chance = MAX_EDGE_CHANCE if is_edge and is_sum else MAX_CHANCE
            if is_edge and is_sum and evidence.is_exact and evidence.informative_count > 1:
                max_chance = MAX_EXACT_EDGE_CHANCE
            elif is_sum and label_factor == 1 and not is_distinctive(evidence, Link(row, 0, statistic)):
                continue
            if evidence.chance * label_factor <= max_chance:
                return Total(statistic, evidence.columns)
    return None


def is_total_of_more_rows(segment: Segment, row: int, table_sums: RunningSums) -> bool:
    """Return whether `row` has an odd label and could be the sum of the others and of a few that keys left out."""
    others = table_sums.add(RunningSums.from_frame(segment.frame.slice(row, 1)), -1)
    cells = [cell for cell in zip(segment.frame.row(row), others.sums, others.counts, strict=True) if cell[0]]
    exceeds_sums = all(count > MIN_TERM_COUNT and 0 < total <= value <= 2 * total for value, total, count in cells)
    return bool(cells) and exceeds_sums and segment.weigh_label(row) < 1


def is_total_of_other_columns(texts: Sequence[str], row: int, searched: Segment) -> bool:
    """Return whether `row` is the sum of all others in a column of `texts`, a whole table, that `searched` lacks.

    A national row may hold rates in the columns that the job uses, and the sum of the populations in another.
    """
    cells = texts[row].split(CELL_SEPARATOR)
    neighbor = texts[row - 1 if row else 1].split(CELL_SEPARATOR)
    indices = [
        index
        for index, (cell, other) in enumerate(zip(cells, neighbor, strict=False))
        if abs(_parse_float(cell) or 0) > MIN_TOTAL_TO_TERM_RATIO * abs(_parse_float(other) or math.inf)
        if _parse_float(cell) not in searched.frame.row(row)
    ]
    if not indices or any(text.count(CELL_SEPARATOR) != len(cells) - 1 for text in texts):
        return False
    rows = [text.split(CELL_SEPARATOR) for text in texts]
    for index in indices[:MAX_OTHER_COLUMNS]:
        frame = pl.Series([_parse_float(cells[index]) for cells in rows], dtype=pl.Float64).to_frame()
        segment = Segment(frame, RunningSums.from_frame(frame.clear()), searched.weigh_label)
        if find_grand_total(segment, row, RunningSums.from_frame(frame), is_edge=False):
            return True
    return False


def _parse_float(cell: str) -> float | None:
    try:
        value = float(cell.strip(' "'))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _divide(numerator: Any, denominator: Any) -> float | None:
    return numerator / denominator if numerator is not None and denominator else None


SUMMARY_FUNCTIONS: dict[Statistic, Callable[[pl.Series], Any]] = {
    Statistic.STD: pl.Series.std,
    Statistic.STANDARD_ERROR: lambda column: _divide(column.std(), math.sqrt(column.count())),
    Statistic.VARIATION: lambda column: _divide(column.std(), _divide(column.mean(), 100)),
    Statistic.MEDIAN: pl.Series.median,
    Statistic.MINIMUM: pl.Series.min,
    Statistic.MAXIMUM: pl.Series.max,
    Statistic.COUNT: pl.Series.count,
}


def find_summary_block(segment: Segment) -> None:
    """Record the rows at the end of a table that hold statistics, such as a mean and a standard deviation."""
    height = len(segment.frame)
    for start in range(max(height - TAIL_ROW_COUNT, MIN_TERM_COUNT), height):
        terms = segment.select_data(0, start)
        chance = 1.0
        totals: dict[int, Total] = {}
        for row in range(start, height):
            if match := _match_summary_row(segment, row, terms):
                statistic, evidence = match
                is_new = all(total.statistic is not statistic for total in totals.values())
                if is_new and (not totals or row - max(totals) <= MAX_STATISTIC_DISTANCE):
                    chance *= min(1.0, evidence.chance * segment.weigh_label(row))
                totals[row] = Total(statistic, evidence.columns)
            elif not totals:
                break
        if chance >= MAX_CHANCE:
            continue
        # The other rows hold statistics that are not computed here, unless they are labelled like the data.
        other_rows = [row for row in range(start, height) if row not in totals and row not in segment.totals]
        if segment.weigh_label(start) < 1:
            other_rows = list(takewhile(lambda row: segment.weigh_label(row) < 1, other_rows))
        elif len(other_rows) > len(totals) + MAX_UNKNOWN_STATISTICS:
            other_rows = []
        other_rows = [row for row in other_rows if any(value is not None for value in segment.frame.row(row))]
        segment.totals |= totals | dict.fromkeys(other_rows, Total(Statistic.OTHER, ()))
        return


def _match_summary_row(segment: Segment, row: int, terms: pl.DataFrame) -> tuple[Statistic, Evidence] | None:
    values = segment.frame.row(row)
    first = next((index for index, value in enumerate(values) if value is not None), None)
    if first is None:
        return None
    sums = RunningSums.from_frame(terms).add(segment.earlier)
    functions = {} if any(segment.earlier.counts) else SUMMARY_FUNCTIONS  # the others need all rows
    matches = []
    for statistic in (Statistic.MEAN, *functions):
        function = functions.get(statistic)
        expected_first = function(terms.to_series(first)) if function else sums.compute(statistic)[first]
        if expected_first is not None and is_close(values[first], expected_first, 1, statistic, 1.0):
            expected = [function(column) for column in terms] if function else sums.compute(statistic)
            if evidence := segment.weigh_row(row, statistic, expected, sums.counts, terms):
                matches.append((statistic, evidence))
    return min(matches, key=lambda match: match[1].chance, default=None)
