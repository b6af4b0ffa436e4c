"""One simulated data set, saved in every source."""

import datetime as dt
import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import polars as pl
import pyreadstat
import pytest
from polars.testing import assert_frame_equal

from tests.support.readers import DATE, LABEL, NUMBER, read_source

COLUMN_TYPES = {"lot": LABEL, "day": DATE, "x": NUMBER, "y": NUMBER}
ROWS = [
    ("007", dt.date(2026, 1, 15), 1.0, 0.1),
    ("7", dt.date(2026, 2, 3), 0.0, -1234.5678),
    ("NA", dt.date(1959, 12, 31), 2.6, None),
    (None, None, 1e-7, 123456789.012345),
    ("µ, b", dt.date(2024, 2, 29), -3.5, 6.02e23),
]
DATA = pl.DataFrame(ROWS, schema=list(COLUMN_TYPES), orient="row")
TEXT = DATA.write_csv()
DIALECTS = {
    "plain": TEXT,
    "windows": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "old mac": TEXT.replace("\n", "\r").rstrip(),
    "tabs": DATA.write_csv(separator="\t", null_value=""),
    "pipes": DATA.write_csv(separator="|", date_format="%d%b%Y"),
    "quoted": DATA.write_csv(quote_style="always", date_format="%m/%d/%Y"),
    "german": DATA.write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y"),
    "quoted decimal commas": DATA.write_csv(decimal_comma=True),
    "sep line": "sep=;\n" + DATA.write_csv(separator=";"),
    "titles": 'Assay of "x", y\nRun by: lab 2\n\n' + TEXT + ",,,\n\n",
    "names": TEXT.replace("lot,day,x,y", " LOT , Day,X ,Y"),
    "exponents": DATA.write_csv(float_scientific=True).replace(",-", ",−"),
    "trailing separator": TEXT.replace("\n", ",\n"),
}


def assert_reads_rows(data, day_dtype=pl.Date):
    assert_frame_equal(
        read_source(data, COLUMN_TYPES).frame,
        DATA.cast({"day": day_dtype}).select(*COLUMN_TYPES, _n_=pl.int_range(1, 6)),
        check_exact=True,
        check_column_order=False,
    )


@pytest.mark.parametrize("dialect", DIALECTS)
def test_text(csv, dialect):
    assert_reads_rows(csv(DIALECTS[dialect]))


def test_gzip(csv):
    assert_reads_rows(csv(gzip.compress(TEXT.encode()), "data.csv.gz"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8"])
def test_named_encoding(csv, encoding):
    assert_reads_rows(csv(TEXT.encode(encoding), encoding=encoding))


def test_glob_of_text_files_with_their_own_column_order(csv, tmp_path):
    csv(DATA[:2].write_csv(), "a.csv")
    csv(DATA[2:].select(reversed(DATA.columns)).rename(str.upper).write_csv(separator="\t"), "b.csv")
    assert_reads_rows(str(tmp_path / "*.csv"), day_dtype=pl.Datetime("us"))


def test_workbook(tmp_path):
    DATA.write_excel(tmp_path / "data.xlsx")
    assert_reads_rows(str(tmp_path / "data.xlsx"))


@pytest.mark.parametrize("path", ["all.parquet", "parts", "parts/*.parquet"])
def test_parquet(tmp_path, path):
    DATA.write_parquet(tmp_path / "all.parquet")
    DATA[:3].write_parquet(tmp_path / "parts" / "a.parquet", mkdir=True)
    DATA[3:].write_parquet(tmp_path / "parts" / "b.parquet")
    assert_reads_rows(str(tmp_path / path))


@pytest.mark.parametrize("version", [5, 8])
def test_transport_file(tmp_path, version):
    pyreadstat.write_xport(DATA, str(tmp_path / "data.xpt"), file_format_version=version)
    assert_reads_rows(str(tmp_path / "data.xpt"))


def test_sas_data_set(csv):
    """The file holds ROWS, as written by write_sas of R's haven 2.5.1."""
    assert_reads_rows(csv(gzip.decompress(Path(__file__).with_name("rows.sas7bdat.gz").read_bytes()), "data.sas7bdat"))


def test_sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "lab.db")) as connection, connection:
        connection.execute("create table t (lot text, day text, x numeric, y real)")
        connection.executemany("insert into t values (?, ?, ?, ?)", DATA.cast({"day": pl.String}).rows())
    assert_reads_rows({"url": f"sqlite:///{tmp_path}/lab.db", "query": "select * from t"})


def test_postgresql(postgres):
    connection, url = postgres
    connection.exec_driver_sql("create table t (lot text, day date, x numeric, y double precision)")
    connection.exec_driver_sql("insert into t values (%s, %s, %s, %s)", ROWS)
    assert_reads_rows({"url": url, "query": "select * from t"})


def test_polars_frame():
    assert_reads_rows(DATA)
    assert_reads_rows(DATA.cast({"lot": pl.Categorical}))


@pytest.mark.parametrize("types", [{}, {"lot": "category", "y": "Float64"}, {"lot": object, "x": object}])
def test_pandas_frame(types):
    assert_reads_rows(pd.DataFrame(ROWS, columns=list(COLUMN_TYPES)).astype(types))


def test_inline_rows():
    assert_reads_rows({"rows": DATA.cast({"day": pl.String}).to_dicts()})
