"""Parquet files, directories and globs."""

import datetime as dt
import hashlib
import json
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from procreg.data.readers import open_source, parquet
from procreg.errors import DataError
from procreg.log import Log
from tests.support.readers import (
    DATE,
    LABEL,
    NUMBER,
    TEXT,
    XY,
    assert_contains,
    get_error_message,
    load_data_spec,
    read_source,
)

TABLE = pl.DataFrame({"x": [1.0, 2.0, 3.0], "y": [2.0, 4.0, 5.0]})
FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"


def write_parquet(frame, path, **options):
    frame.write_parquet(path, mkdir=True, **options)
    return str(path)


def test_snapshot_round_trips_exactly(tmp_path):
    snapshot = pl.DataFrame(
        {
            "_n_": [2, 5, 9],
            "x": [0.1 + 0.2, None, 5e-324],
            "lot": ["007", "NA", None],
            "code": [10, None, 2**60 + 1],
            "dose": pl.Series([0.3, None, 2.0], dtype=pl.Float32),
            "note": ["1,234", ".", "03/04/2026"],
            "day": [dt.date(2026, 3, 4), None, dt.date(1900, 1, 1)],
            "at": [dt.datetime(2026, 3, 4, 1, 2, 3, 456789), None, None],
        }
    )
    column_types = {"x": NUMBER, "lot": LABEL, "code": LABEL, "dose": LABEL, "note": TEXT, "day": DATE, "at": DATE}
    result = read_source(write_parquet(snapshot, tmp_path / "data.parquet"), column_types)
    assert_frame_equal(result.frame, snapshot, check_exact=True)
    assert result.source.columns == list(column_types)
    assert list(result.source.hashes.values()) == [hashlib.sha256((tmp_path / "data.parquet").read_bytes()).hexdigest()]


def test_partition_directories_are_text_columns_and_internal_files_are_skipped(tmp_path):
    for name in ("lot=007/a", "lot=7/a", "_temporary/lot=7/a", "lot=7/.hidden"):
        write_parquet(TABLE, tmp_path / f"{name}.parquet")
    for path in (tmp_path, tmp_path / "**" / "*.parquet"):
        result = read_source(str(path), {"lot": LABEL, **XY})
        assert result["lot"] == ["007"] * 3 + ["7"] * 3
        assert result["_n_"] == [1, 2, 3, 4, 5, 6]
        assert len(result.source.hashes) == 2


def test_files_may_differ_in_number_type_but_not_in_label_type(tmp_path):
    write_parquet(TABLE.with_columns(lot=7), tmp_path / "a.parquet")
    write_parquet(TABLE.with_columns(pl.col("x").cast(pl.Int8), lot=pl.lit("007")), tmp_path / "b.parquet")
    assert read_source(str(tmp_path))["x"] == [1, 2, 3] * 2
    assert_contains(get_error_message(str(tmp_path), {"lot": LABEL}), "b.parquet", "column 'lot'", "one type")


@pytest.mark.parametrize(
    "parts",
    [
        [pl.Series([7], dtype=pl.Int8), pl.Series([2**60 + 1])],
        [pl.Series([7]), pl.Series([2.5])],
        [pl.Series([None]), pl.Series([7])],
        [pl.Series(["a"], dtype=pl.Enum(["a"])), pl.Series(["b"])],
    ],
)
def test_label_takes_a_type_that_holds_the_values_of_all_files(tmp_path, parts):
    for index, cells in enumerate(parts):
        write_parquet(pl.DataFrame({"lot": cells}), tmp_path / f"{index}.parquet")
    assert read_source(str(tmp_path), {"lot": LABEL})["lot"] == [cells.item() for cells in parts]


@pytest.mark.parametrize("path", ["lake/t", "lake/t/year=2026", "lake/t/*/*.parquet", "lake", "**/*.parquet", "link"])
@pytest.mark.parametrize(
    ("marker", "table_format"),
    [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
def test_table_with_a_transaction_log_is_rejected_by_any_path(tmp_path, path, marker, table_format):
    data_file = write_parquet(TABLE, tmp_path / "lake/t/year=2026/part.parquet")
    (tmp_path / "link").symlink_to(tmp_path / "lake/t/year=2026")
    (tmp_path / "lake/t" / marker).parent.mkdir()
    (tmp_path / "lake/t" / marker).touch()
    assert_contains(get_error_message(str(tmp_path / path)), f"{table_format} table")
    assert read_source(data_file)["x"] == [1, 2, 3]


def test_file_replaced_during_the_read_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 3)
    with open_source(load_data_spec(write_parquet(TABLE, tmp_path / "a.parquet")), XY, Log()) as source:
        batches = source.read_batches(XY)
        next(batches)
        write_parquet(TABLE[:2], tmp_path / "b.parquet")
        (tmp_path / "b.parquet").replace(tmp_path / "a.parquet")
        with pytest.raises(DataError, match="changed while it was read"):
            list(batches)


@pytest.mark.parametrize("min_streamed_bytes", [0, parquet.MIN_STREAMED_BYTES])
def test_undecodable_page_is_an_error(tmp_path, monkeypatch, min_streamed_bytes):
    monkeypatch.setattr(parquet, "MIN_STREAMED_BYTES", min_streamed_bytes)
    write_parquet(TABLE, tmp_path / "a.parquet")
    path = Path(write_parquet(TABLE, tmp_path / "b.parquet", compression="uncompressed", statistics=False))
    # The Thrift header of a data page with 3 values: its encoding goes from 0, PLAIN, to the undefined 31.
    valid_header, invalid_header = b"\x2c\x15\x06\x15\x00", b"\x2c\x15\x06\x15\x3e"
    assert valid_header in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(valid_header, invalid_header))
    assert_contains(get_error_message(str(tmp_path)), "b.parquet", "damaged")


def test_fixed_offset_zone_is_readable():
    """pandas wrote the file with pyarrow: `at` is 2026-01-05 23:00 and null in the zone +05:30, `west` in -03:30."""
    path = str(FIXTURE_DIRECTORY / "offset_zones.parquet")
    assert read_source(path)["y"] == [2, 4]
    result = read_source(path, {"at": DATE, "west": LABEL})
    assert result["at"] == [dt.datetime(2026, 1, 5, 23), None]
    assert result["west"] == ["2026-01-05 23:00:00-03:30", None]


@pytest.mark.filterwarnings("ignore:.*Period.*:FutureWarning")
@pytest.mark.parametrize(
    "frequency", ["Y-DEC", "Y-JUN", "Q-DEC", "Q-MAR", "M", "2M", "W-SUN", "W-WED", "D", "B", "h", "s"]
)
def test_pandas_periods_are_labels_as_pandas_prints_them(tmp_path, frequency):
    periods = [pd.Period(day, frequency) for day in ("1965-11-30", "2026-01-05", "2026-04-03")]
    dtype = pl.Extension("pandas.period", pl.Int64, json.dumps({"freq": frequency}))
    frame = pl.DataFrame({"period": [*(period.ordinal for period in periods), None]}).select(pl.all().ext.to(dtype))
    pandas_frame = pd.DataFrame({"period": pd.array([*periods, None])})
    for data in (write_parquet(frame, tmp_path / "a.parquet"), frame, pandas_frame):
        assert read_source(data, {"period": LABEL})["period"] == [*map(str, periods), None]
