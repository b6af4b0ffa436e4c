"""Writes the result tables, unrounded, as CSV, Parquet, a workbook and results.json."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import polars as pl
import polars.selectors as cs
lazy from polars.io.plugins import register_io_source

from procreg.results.tables import ResultTable
lazy from procreg.render.workbook import write_workbook

RESULTS_FORMAT = 1
PARQUET_ROW_GROUP_SIZE = 65_536
# A spreadsheet evaluates a CSV cell that matches the first pattern, unless it also matches the second.
FORMULA_PATTERN = r"^(?:\s*[=+\-@][\s\S]|[\t\r])"
SIGNED_NUMBER_PATTERN = r"^\s*[+-](?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?%?\s*$"


def write_result_files(tables: Mapping[str, ResultTable], table_format: str, json_path: Path) -> None:
    """Write all of `tables` but the per-row ones to `json_path`, and all of them to tables/ beside it."""
    frames = {name: table.to_frame() for name, table in tables.items() if not table.is_per_row}
    with ThreadPoolExecutor(1) as executor:  # polars writes JSON on one core
        json_future = executor.submit(_write_results_json, frames, json_path)
        write_tables(tables, table_format, json_path.parent)
        json_future.result()


def write_tables(tables: Mapping[str, ResultTable], table_format: str, run_directory: Path) -> None:
    """Write `tables` under `run_directory`/tables. `table_format` is csv, parquet or xlsx."""
    directory = run_directory / "tables"
    directory.mkdir(exist_ok=True)
    if table_format == "xlsx":
        write_workbook(tables, directory / "tables.xlsx")
        return
    write_batches = {"csv": _write_csv_file, "parquet": _write_parquet_file}[table_format]
    for name, table in tables.items():
        write_batches(table.iter_batches(), directory / f"{name}.{table_format}")


def _write_results_json(frames: Mapping[str, pl.DataFrame], path: Path) -> None:
    with path.open("wb") as file:
        file.write(b'{"format": %d, "tables": {' % RESULTS_FORMAT)
        for index, (name, frame) in enumerate(frames.items()):
            file.write(f"{',' if index else ''}\n{json.dumps(name)}: ".encode())
            file.flush()
            frame.write_json(file)  # polars writes infinities as null
        file.write(b"\n}}\n")


def write_csv(batches: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    """Write `batches` as one CSV table in which a spreadsheet evaluates no cell."""
    for index, batch in enumerate(batches):
        writable = batch.with_columns(cs.duration().dt.to_string("iso"))  # polars cannot write durations
        _escape_formulas(writable).write_csv(file, include_header=index == 0)


def _write_csv_file(batches: Iterator[pl.DataFrame], path: Path) -> None:
    with path.open("wb") as file:
        write_csv(batches, file)


def _escape_formulas(batch: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before each cell and column name that a spreadsheet would evaluate."""
    for column in batch.select(cs.string() | cs.categorical() | cs.enum()):
        text = column.cast(pl.String)
        if (candidate_mask := text.str.contains(FORMULA_PATTERN)).any():
            formula_mask = (candidate_mask & ~text.str.contains(SIGNED_NUMBER_PATTERN)).fill_null(False)
            batch = batch.with_columns(("'" + text).zip_with(formula_mask, text).alias(column.name))
    escaped_names = {
        name: f"'{name}"
        for name in batch.columns
        if re.match(FORMULA_PATTERN, name) and not re.match(SIGNED_NUMBER_PATTERN, name)
    }
    return batch.rename(escaped_names) if escaped_names else batch


def _write_parquet_file(batches: Iterator[pl.DataFrame], path: Path) -> None:
    first_batch = next(batches)
    source = register_io_source(lambda *_: chain([first_batch], batches), schema=first_batch.schema)
    source.sink_parquet(path, compression="lz4", row_group_size=PARQUET_ROW_GROUP_SIZE)
