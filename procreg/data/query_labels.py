"""What a column loses as an SQL type, and gets back in the result of a query: its text, labels or UTC offsets."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from procreg.data.source import ColumnType
from procreg.errors import DataError, SourceLocation
from procreg.expressions.column_types import DATE, NUMBER
from procreg.expressions.exact import format_local_times
from procreg.values.dates import DATETIME
from procreg.values.text import format_as_text


@dataclass
class ColumnOrigin:
    """One column of a table. Each of `lookups` has the distinct pairs of a batch, as `value` and `label`."""

    name: str
    lookups: list[pl.DataFrame] = field(default_factory=list)  # the label of an instant is its offset in minutes
    time_zone: str | None = None
    value_labels: Mapping[float, str] = frozendict()

    def add_pairs(self, values: pl.Series, labels: pl.Series) -> None:
        """Record the label of each of `values`."""
        self.lookups.append(pl.DataFrame({"value": values, "label": labels}).drop_nulls().unique())


class LabelRestorer:
    """Converts one column of the result, which holds values of `origins`."""

    def __init__(self, origins: Sequence[ColumnOrigin], dtype: pl.DataType, location: SourceLocation) -> None:
        self.origins, self.location = origins, location
        is_instant = isinstance(dtype, pl.Datetime) and dtype.time_zone is not None
        time_zones = {origin.time_zone for origin in origins}
        self.time_zone = time_zones.pop() if is_instant and len(time_zones) == 1 else None
        value_dtype = DATETIME if is_instant else pl.Float64 if dtype.is_numeric() else None
        lookups = [lookup for origin in origins for lookup in origin.lookups if lookup["value"].dtype == value_dtype]
        offsets = {offset for lookup in lookups for offset in lookup["label"].unique()} if is_instant else set()
        self.only_offset: int | None = offsets.pop() if len(offsets) == 1 else None
        self.lookup = None
        if lookups and self.only_offset is None:
            lookup = pl.concat(lookups, rechunk=True).sort("value", "label")
            lookup = lookup.filter(
                pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))
            )  # `unique` takes more memory
            if is_instant or (format_as_text(lookup["value"]) != lookup["label"]).any():
                self.lookup = lookup

    def restore_cells(self, cells: pl.Series, column_type: ColumnType) -> pl.Series:
        """Return `cells` as the table's reader gives them for `column_type`."""
        if self.time_zone:
            return cells.dt.convert_time_zone(self.time_zone)
        if (self.lookup is None and self.only_offset is None) or column_type is NUMBER:
            return cells
        if self.lookup is not None and cells.dtype.is_numeric():
            return self._find_labels(cells.cast(pl.Float64), self.lookup).fill_null(format_as_text(cells))
        instants = cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None).cast(DATETIME)
        if self.lookup is None:
            offsets = pl.repeat(self.only_offset, len(cells), dtype=pl.Int64, eager=True)
        else:
            offsets = self._find_labels(instants, self.lookup).fill_null(0).cast(pl.Int64)
        local_times = instants + (offsets * 60_000_000).cast(pl.Duration("us"))
        return local_times if column_type is DATE else format_local_times(local_times, offsets)

    def _find_labels(self, values: pl.Series, lookup: pl.DataFrame) -> pl.Series:
        """Raise DataError if one of `values` has two labels."""
        keys, labels = lookup["value"], lookup["label"]  # sorted
        starts, stops = (keys.search_sorted(values, side=side) for side in ("left", "right"))
        counts = (stops - starts).set(values.is_null(), 0)
        if not (counts > 1).any():
            return labels.gather(starts.set(counts == 0, None)).alias(values.name)
        first, second = labels.slice(starts.filter(counts > 1)[0], 2)
        names = list(dict.fromkeys(origin.name for origin in self.origins))
        if values.dtype == DATETIME:
            reason = f"'{values.name}' has one instant with two UTC offsets, which the query cannot tell apart."
            hint = advise_types(names, "To keep the local times", "To use UTC", "date")
        else:
            reason = f"'{values.name}' has '{first}' and '{second}', which are one number in the query."
            hint = advise_types(names, "To keep them apart", "To merge them", "number")
        raise DataError(self.location, f"{reason} {hint}")


def advise_types(names: Sequence[str], text_purpose: str, other_purpose: str, other_type: str) -> str:
    """Return the advice to declare the columns `names` as text, or else as `other_type`."""
    text_entry, other_entry = format_types(names, "text"), format_types(names, other_type)
    return f"{text_purpose}, put {text_entry} beside `query`. {other_purpose}, put {other_entry}."


def format_types(names: Sequence[str], type_name: str) -> str:
    """Return the `types` key that gives each of `names` the type `type_name`, in backticks."""
    keys = (name if name.isidentifier() else json.dumps(name, ensure_ascii=False) for name in names)
    return f"`types: {{{', '.join(f'{key}: {type_name}' for key in keys)}}}`"
