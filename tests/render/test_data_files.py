import csv
import json
import math
import time
from datetime import date, datetime

import numpy as np
import openpyxl
import polars as pl
import pytest

from procreg.errors import JobError
from procreg.render.data_files import write_result_files, write_tables
from procreg.results.tables import ResultTable

RNG = np.random.default_rng(1)
NUMBERS = [
    0.1 + 0.2,
    5e-324,
    -1.7976931348623157e308,
    *(RNG.normal(size=300) * 10.0 ** RNG.integers(-30, 30, 300)),
]
FORMULAS = ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\t=1", " =1", "-x"]
NON_FORMULAS = ["-3", "+2.5", "-1e-3", "-", "a=b", "µg", '"a",\nb', "007", "{=1}", "<r><t>a</t></r>", "mailto:a"]


def build_tables(frame, name="T", batch_size=100, is_per_row=False):
    return {name: ResultTable(name, lambda: frame.iter_slices(batch_size) if len(frame) else iter([frame]), is_per_row)}


def read_table(directory, table_format, sheet="T"):
    if table_format == "csv":
        with (directory / "tables/T.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.reader(file))
    if table_format == "parquet":
        frame = pl.read_parquet(directory / "tables/T.parquet")
        return [frame.columns, *map(list, frame.rows())]
    return [list(row) for row in openpyxl.load_workbook(directory / "tables/tables.xlsx")[sheet].values]


@pytest.mark.parametrize("table_format", ["csv", "parquet", "xlsx"])
def test_numbers_come_back_exactly(tmp_path, table_format):
    values = [*map(float, NUMBERS), math.inf, -math.inf, None]
    write_tables(build_tables(pl.DataFrame({"Obs": range(len(values)), "x": values})), table_format, tmp_path)
    header, *rows = read_table(tmp_path, table_format)
    assert header == ["Obs", "x"]
    assert [None if x in ("", None) else float(x) for _, x in rows] == values


@pytest.mark.parametrize("table_format", ["csv", "parquet", "xlsx"])
def test_a_table_without_rows_keeps_its_columns(tmp_path, table_format):
    write_tables(build_tables(pl.DataFrame(schema={"a": pl.String, "b": pl.Float64})), table_format, tmp_path)
    assert read_table(tmp_path, table_format) == [["a", "b"]]


@pytest.mark.parametrize("table_format", ["csv", "parquet", "xlsx"])
def test_the_same_tables_give_the_same_bytes_at_another_time(tmp_path, monkeypatch, table_format):
    written, now = [], time.time()
    for days in (0, 400):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86400)
        (directory := tmp_path / str(days)).mkdir()
        write_tables(build_tables(pl.DataFrame({"x": NUMBERS})), table_format, directory)
        (file,) = (directory / "tables").iterdir()
        written.append(file.read_bytes())
    assert written[0] == written[1]


@pytest.mark.parametrize("table_format", ["csv", "parquet", "xlsx"])
def test_an_error_in_a_later_batch_is_raised_as_it_is(tmp_path, table_format):
    def iter_batches():
        yield pl.DataFrame({"x": [1.0]})
        yield pl.DataFrame({"x": [2.0]})
        raise OSError(28, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        write_tables({"T": ResultTable("T", iter_batches, is_per_row=True)}, table_format, tmp_path)


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(FORMULAS + NON_FORMULAS)])
def test_formulas_stay_text_in_csv(tmp_path, dtype):
    frame = pl.DataFrame({"=name": pl.Series([*FORMULAS, *NON_FORMULAS, None], dtype=dtype)}).with_columns(x=-1.5)
    write_tables(build_tables(frame), "csv", tmp_path)
    texts = [*(f"'{text}" for text in FORMULAS), *NON_FORMULAS, ""]
    assert read_table(tmp_path, "csv") == [["'=name", "x"], *([text, "-1.5"] for text in texts)]


def test_formulas_stay_text_in_a_workbook(tmp_path):
    write_tables(build_tables(pl.DataFrame({"=name": FORMULAS + NON_FORMULAS})), "xlsx", tmp_path)
    (cells,) = openpyxl.load_workbook(tmp_path / "tables/tables.xlsx")["T"].columns
    assert [(cell.value, cell.data_type) for cell in cells] == [(t, "s") for t in ["=name", *FORMULAS, *NON_FORMULAS]]


def test_a_workbook_keeps_dates_flags_and_long_integers(tmp_path):
    frame = pl.DataFrame({"d": [date(2026, 3, 4), date(1850, 1, 2)], "b": [True, False], "i": [7, 2**53 + 1]})
    write_tables(build_tables(frame), "xlsx", tmp_path)
    assert read_table(tmp_path, "xlsx")[1:] == [[datetime(2026, 3, 4), True, 7], ["1850-01-02", False, str(2**53 + 1)]]


@pytest.mark.parametrize(("rows", "sheets"), [(18, ["T", "T (2)"]), (19, ["T", "T (2)", "T (3)"])])
def test_a_long_table_continues_on_further_sheets(tmp_path, monkeypatch, rows, sheets):
    monkeypatch.setattr("procreg.render.workbook.MAX_SHEET_ROWS", 10)
    write_tables(build_tables(pl.DataFrame({"Obs": range(rows)}), batch_size=4), "xlsx", tmp_path)
    assert openpyxl.load_workbook(tmp_path / "tables/tables.xlsx").sheetnames == sheets
    sheet_rows = [read_table(tmp_path, "xlsx", sheet) for sheet in sheets]
    assert all(values[0] == ["Obs"] and len(values) <= 10 for values in sheet_rows)
    assert [obs for values in sheet_rows for (obs,) in values[1:]] == list(range(rows))


def test_text_too_long_for_excel_is_rejected(tmp_path):
    with pytest.raises(JobError, match="sheet T, column 1"):
        write_tables(build_tables(pl.DataFrame({"x": ["a" * 40_000]})), "xlsx", tmp_path)


def test_results_are_strict_json_without_the_per_row_tables(tmp_path):
    frame = pl.DataFrame({"=n": "=µ\n", "x": [*NUMBERS, math.inf, None]})
    tables = build_tables(frame) | build_tables(frame, "Rows", is_per_row=True) | build_tables(frame.clear(), "None")
    write_result_files(tables, "csv", tmp_path / "results.json")
    results = json.loads((tmp_path / "results.json").read_bytes(), parse_constant=pytest.fail)
    assert results == {
        "format": 1,
        "tables": {"T": [{"=n": "=µ\n", "x": x} for x in [*NUMBERS, None, None]], "None": []},
    }
