"""SAS's OUTEST= data set: the estimates of all models in one table."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from procreg.document.formats import Best
from procreg.document.table import Column, Table
from procreg.model.fit_result import FitResult
from procreg.model.outest import CRITERION_COLUMNS
from procreg.stats.arrays import rank_in_group

BIASED_COLUMNS = ("_RIDGE_", "_PCOMIT_")  # SAS writes both if either is used
LEADING_COLUMNS = (*BIASED_COLUMNS, "_RMSE_", "_PRESS_")
TRAILING_COLUMNS = ("_IN_", "_P_", "_EDF_", *CRITERION_COLUMNS.values())
OUTEST_NUMBER = Best(10)


def build_outest(results: Sequence[FitResult]) -> Table:
    """Return OUTEST, with a column for each term of any model."""
    blocks = [(result, rows) for result in results for rows in result.outest_rows]
    terms, all_groups = results[0].data.design.terms, np.arange(results[0].fit.group_count)
    group = np.concatenate([all_groups if rows.group is None else rows.group for _, rows in blocks])
    statistic_names = {*rows.statistics for _, rows in blocks}
    if statistic_names.intersection(BIASED_COLUMNS):
        statistic_names.update(BIASED_COLUMNS)
    values = np.full((len(group), len(terms)), np.nan)
    statistics = {name: np.full(len(group), np.nan) for name in statistic_names}
    span = slice(0, 0)
    for result, rows in blocks:
        span = slice(span.stop, span.stop + len(rows.values))
        values[span, result.model.columns] = rows.values
        values[span, result.fit.spec.response] = rows.dependent_value
        for name, statistic in rows.statistics.items():
            statistics[name][span] = statistic
    order = np.argsort(group, kind="stable")
    order = order[results[0].has_rows[group[order]]]
    block_indices = np.repeat(np.arange(len(blocks)), [len(rows.values) for _, rows in blocks])[order]
    block_texts: dict[str, Sequence[str | None]] = {
        "_MODEL_": [result.model.label for result, _ in blocks],
        "_TYPE_": [rows.row_type for _, rows in blocks],
        "_NAME_": [rows.parameter_name for _, rows in blocks],
        "_DEPVAR_": [result.dependent for result, _ in blocks],
    }
    first_term = 0 if any(result.fit.spec.has_intercept for result in results) else 1
    columns = [
        Column("", "Obs", pl.Series(rank_in_group(group[order]) + 1), is_stub=True, is_stored=False),
        *(
            Column(name, name, pl.Series(texts).gather(block_indices), is_stub=name == "_TYPE_")
            for name, texts in block_texts.items()
            if any(texts)
        ),
        *(Column(name, name, statistics[name][order], OUTEST_NUMBER) for name in LEADING_COLUMNS if name in statistics),
        *(
            Column(term.name, term.name, values[order, index], OUTEST_NUMBER, is_user_named=True)
            for index, term in enumerate(terms[first_term:], first_term)
        ),
        *(
            Column(name, name, statistics[name][order], OUTEST_NUMBER)
            for name in TRAILING_COLUMNS
            if name in statistics
        ),
    ]
    return Table("OUTEST", "OUTEST", group[order], columns, is_row_limited=True)
