"""Reads a `data` key the way a run does."""

from dataclasses import dataclass

import polars as pl
import pytest

from procreg.data.readers import open_source
from procreg.data.source import ColumnType, Source
from procreg.errors import JobError
from procreg.job.load import load_job
from procreg.log import Log

NUMBER, TEXT, DATE, LABEL = ColumnType.NUMBER, ColumnType.TEXT, ColumnType.DATE, ColumnType.LABEL
XY = {"x": NUMBER, "y": NUMBER}


@dataclass
class ReadResult:
    frame: pl.DataFrame
    source: Source
    log: Log

    def __getitem__(self, name):
        return self.frame[name].to_list()


def load_data_spec(data, **job):
    if hasattr(data, "columns"):
        return load_job({"model": "y = x"}, frame=data).job.data
    return load_job({"data": data, "model": "y = x", **job}).job.data


def read_source(data, column_types=XY, **job):
    """Return the columns under the names in `column_types`, whatever their letter case in the source."""
    log = Log()
    with open_source(load_data_spec(data, **job), column_types, log) as source:
        source_names = {name.casefold(): name for name in source.columns}
        names = {source_names[name.casefold()]: name for name in column_types}
        batches = list(source.read_batches({source_name: column_types[name] for source_name, name in names.items()}))
    assert all(batch.schema == batches[0].schema for batch in batches)
    return ReadResult(pl.concat(batches).rename(names), source, log)


def get_error_message(data, column_types=XY, **job):
    with pytest.raises(JobError) as raised:
        read_source(data, column_types, **job)
    return str(raised.value)


def assert_contains(message, *substrings):
    assert [substring for substring in substrings if substring not in message] == [], message
