"""The tables of `stability`."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from procreg.document.formats import BEST, Fixed, format_confidence_level, format_integer, format_p_value
from procreg.document.table import Column, Item, Notes, Table
from procreg.listing.table_builder import TableBuilder, build_note
from procreg.listing.tables.lab_columns import build_answer_column, build_note_column, build_text_column, merge_groups
from procreg.listing.tables.observations import ROW_VALUE
from procreg.model.fit_result import FitResult
from procreg.model.lab.stability import StabilityResults
from procreg.stats.arrays import BoolArray, FloatArray
from procreg.stats.stability import PoolingModel

TIME, F_VALUE = Fixed(12, 3), Fixed(9, 3)
POOLING_DESCRIPTIONS = {
    PoolingModel.CICS: "a common intercept and a common slope",
    PoolingModel.DICS: "different intercepts and a common slope",
    PoolingModel.DIDS: "different intercepts and different slopes, with the pooled mean square error",
}


def describe_confidence_limits(result: FitResult, stability: StabilityResults) -> str:
    """Return a name such as `One-Sided 95% Confidence Limit`."""
    level = format_confidence_level(result.options.alpha)
    is_one_sided = len(stability.spec.limits) == 1
    return f"One-Sided {level} Confidence Limit" if is_one_sided else f"Two-Sided {level} Confidence Limits"


def build_stability_tables(result: FitResult) -> Iterator[Item]:
    """Yield Poolability, BatchEstimates and ShelfLife."""
    if not (stability := result.stability):
        return
    ancova, batches, has_batches = stability.ancova, stability.batches, stability.batch_counts > 1
    builder = TableBuilder(has_batches, 2)
    columns = [
        builder.build_texts("Source", "Source", ["Slopes", "Intercepts"]),
        builder.build_integers("DF", "DF", ancova.df),
        builder.build_numbers("FValue", "F Value", ancova.f_value, F_VALUE),
        builder.build_numbers("ProbF", "Pr > F", ancova.p_value, format_p_value),
    ]
    yield builder.build_table("Poolability", "Poolability of the Batches", columns)

    def describe_model(group: int) -> Iterator[str]:
        if has_batches[group]:
            model, level = PoolingModel(ancova.pooling_model[group]), stability.spec.pool_alpha
            yield f"At the level {level:g}, the model is {model.name}: {POOLING_DESCRIPTIONS[model]}."
            if model != PoolingModel.CICS:
                yield "The shelf life uses the lines below. Parameter Estimates is of one line through all batches."

    yield Notes(describe_model)
    yield build_note(stability.batch_counts == 1, "There is one batch, so there is no poolability test.")
    columns = [
        build_text_column("Batch", "Batch", batches.names),
        Column("N", "N", batches.n, format_integer),
        Column("Intercept", "Intercept", ancova.lines.intercept, ROW_VALUE),
        Column("Slope", "Slope", ancova.lines.slope, ROW_VALUE),
        Column("ShelfLife", "Shelf Life", batches.crossing_time, TIME),
        _build_limit_column(batches.crossing_time, batches.meets_lower),
    ]
    yield Table("BatchEstimates", "Lines of the Batches", batches.group, columns, is_row_limited=True)
    yield _build_shelf_life(result, stability)


def _build_limit_column(crossing_time: FloatArray, meets_lower: BoolArray) -> Column:
    sides = pl.Series(["upper", "lower", None]).gather(np.where(np.isfinite(crossing_time), meets_lower, 2))
    return build_text_column("LimitingSide", "Limiting Side", sides)


def _build_shelf_life(result: FitResult, stability: StabilityResults) -> Table:
    builder, time = TableBuilder(result.has_rows), result.model.roles.regressors[0]
    group = builder.group
    model, shelf_life = stability.ancova.pooling_model[group], stability.shelf_life[group]
    batch, is_extrapolation = stability.limiting_batch[group], stability.is_extrapolation[group]
    is_pooled = (model == PoolingModel.CICS) & (stability.batch_counts[group] > 1)
    batch_names = stability.batches.names.gather(batch).set(pl.Series(is_pooled | ~np.isfinite(shelf_life)), None)
    notes = {
        "Too few rows or times": np.isnan(shelf_life),
        "Outside the specification at time 0": shelf_life == 0,
        "The limit is never reached": np.isinf(shelf_life),
        "Beyond the observed times": is_extrapolation & np.isfinite(shelf_life),
    }
    columns = [
        Column("PoolingModel", "Pooling Model", pl.Series([member.name for member in PoolingModel]).gather(model)),
        Column("ShelfLife", "Shelf Life", shelf_life, TIME),
        build_text_column("LimitingBatch", "Limiting Batch", batch_names),
        _build_limit_column(shelf_life, stability.batches.meets_lower[batch]),
        *[builder.build_numbers("LastTime", f"Last {time} Observed", stability.last_time, BEST)]
        * result.model.lists_extreme_values,
        build_answer_column("Extrapolation", is_extrapolation, ~np.isnan(shelf_life)),
        build_note_column(notes),
    ]
    limits = ", ".join(f"{key} {BEST(value)}" for key, value in stability.spec.limits.items())
    title = (
        f"Shelf Life by {result.dependent}, in Units of {time}\n"
        f"{describe_confidence_limits(result, stability)} of the Mean; Specification: {limits}"
    )
    return builder.build_table("ShelfLife", title, columns)


def build_stability_summary(result: FitResult) -> Iterator[Table]:
    """Yield the shelf life of all BY groups, for the report's first page."""
    if result.stability:
        yield merge_groups(_build_shelf_life(result, result.stability), result)
