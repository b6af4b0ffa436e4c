"""Read a data file's header and first rows at import, to learn its columns and their types."""

import os
import re
from functools import cache, partial
from pathlib import Path

import polars as pl

from procreg.data.readers import open_source
from procreg.data.readers.base import Reader
from procreg.data.source import ColumnType
from procreg.errors import DataError, JobError
from procreg.expressions.params import escape_parameters
from procreg.job import yaml_loader
from procreg.job.file_source import FileSpec
from procreg.job.sources import DATA
from procreg.job.validators import JobContext
from procreg.log import Log
from procreg.sas.steps.dataset import SasColumn, SasDataSet, normalize_name
from procreg.sas.steps.sources import InputFile
from procreg.sas.syntax.ast import SasType, Variable, build_variable
from procreg.sas.syntax.folding import NUMBER_PATTERN
from procreg.sas.syntax.statement import Token

SAS_SUFFIXES = (".sas7bdat", ".xpt", ".xport")
GUESSING_ROWS = 20  # PROC IMPORT makes a column text if one of these is not a number
TEXT_CHARACTER = r"[\p{L}<>*?]"
SUMMARY_COLUMNS = {"_type_", "_name_"}


def is_sas_file(file: InputFile) -> bool:
    """Return whether `file` is in one of SAS's formats, which can hold special missing values."""
    return file.rows is None and file.path.text.casefold().endswith(SAS_SUFFIXES)


def open_data_set(file: InputFile, path: Path) -> SasDataSet:
    """Return the data set of `file`, which is at `path`. If it cannot be read now, any name may be a column."""
    spec = _build_spec(file, path)
    try:
        with open_source(spec, (), Log()) as source:
            assert isinstance(source, Reader)
            names, numeric_names = source.columns, set(source.estimate_numeric_columns())
            mixed_names = {
                cells.name for cells in source.sample if _has_text(cells.head(GUESSING_ROWS))
            } & numeric_names
            widths = {cells.name: _measure_width(cells.head(GUESSING_ROWS)) for cells in source.sample}
            mixed_notation_names = {cells.name for cells in source.sample if _has_mixed_notation(cells)} & numeric_names
            formats = {name: format_name.casefold() for name, format_name in source.formats.items()}
    except JobError as error:
        file.read_error = file.read_error or error.problem
        return SasDataSet(file, {}, file.natural_order, find_unlisted=partial(_get_optional_column, file))
    columns, keys = {}, set(map(str.casefold, names))
    for name in names:
        variable = Variable(name, type=SasType.NUMBER)
        format_name = formats.get(name, "")
        if name in mixed_names:
            variable.probe_type = lambda: SasType.TEXT
        elif name not in numeric_names or format_name:
            default_type = SasType.NUMBER if name in numeric_names else None
            variable.probe_type = cache(partial(_probe_type, spec, name, default_type))
        _add_column(file, variable)
        if normalize_name(name).casefold() not in keys:
            variable = build_variable(normalize_name(name), variable)
        text_format = re.fullmatch(r"\$(?:char|f)?([0-9]+)\.", format_name)
        # SAS gives most text variables a format as wide as their length.
        columns[variable.name.casefold()] = SasColumn(
            variable,
            format="" if text_format else format_name,
            has_mixed_notation=name in mixed_notation_names,
            min_length=None if is_sas_file(file) else widths.get(name),
        )
    return SasDataSet(file, columns, file.natural_order, is_summary=columns.keys() >= SUMMARY_COLUMNS)


def can_read_directly(file: InputFile, path: Path) -> bool:
    """Return whether each record has exactly the fields that `file.keys` names, as far as is known now."""
    try:
        with open_source(_build_spec(file, path), (), Log()) as source:
            next(source.read_batches({}))
    except DataError:
        return bool(file.read_error)
    return True


def _has_text(cells: pl.Series) -> bool:
    """Return whether a cell is text that a job reads neither as a number nor as missing."""
    if cells.dtype != pl.String:
        return False
    is_readable = cells.str.contains(rf"(?i)^\s*({NUMBER_PATTERN.pattern}|na|n/a|nan|true|false)\s*$")
    return bool((cells.str.contains(TEXT_CHARACTER) & ~is_readable).any())


def _has_mixed_notation(cells: pl.Series) -> bool:
    return (
        cells.dtype == pl.String
        and cells.n_unique() > cells.str.strip_chars().cast(pl.Float64, strict=False).n_unique()
    )


def _measure_width(cells: pl.Series) -> int | None:
    return max(map(len, cells.drop_nulls()), default=1) if cells.dtype == pl.String else None


def _add_column(file: InputFile, variable: Variable) -> None:
    file.columns[variable.name.casefold()] = variable
    if is_sas_file(file):
        variable.origins = frozenset([variable])


def _get_optional_column(file: InputFile, name: Token) -> SasColumn:
    if name.key not in file.columns:
        _add_column(file, Variable(name.text, is_optional=True))
    return SasColumn(file.columns[name.key])


def _build_spec(file: InputFile, path: Path) -> FileSpec:
    if not os.path.exists(path):  # noqa: PTH110 - unlike Path.exists, it never raises
        file.read_error = f"there is no file '{file.path.text}'."
    keys = yaml_loader.from_python({"path": escape_parameters(str(path)), **file.keys}, file.path.location)
    spec = DATA.read(keys, JobContext({}, Path()))
    assert isinstance(spec, FileSpec)
    return spec


def _read_first_batch(spec: FileSpec, name: str, column_type: ColumnType) -> pl.Series | None:
    try:
        with open_source(spec, (), Log()) as source:
            return next(source.read_batches({name: column_type}))[name].drop_nulls()
    except JobError:
        return None


def _probe_type(spec: FileSpec, name: str, default_type: SasType | None) -> SasType:
    """Return the type of the column `name`, or UNKNOWN if SAS may read as numbers what a job reads as text."""
    cells = _read_first_batch(spec, name, ColumnType.LABEL)
    if cells is not None and cells.dtype in (pl.Date, pl.Datetime):
        return SasType.DATE if cells.dtype == pl.Date else SasType.DATETIME
    if default_type or cells is None or cells.dtype != pl.String or cells.is_empty():
        return default_type or SasType.UNKNOWN
    dates = _read_first_batch(spec, name, ColumnType.DATE)
    if dates is not None and not dates.is_empty():
        return SasType.DATETIME if cells.str.contains(":").any() else SasType.DATE
    is_word = cells.str.contains(TEXT_CHARACTER)
    has_number = cells.str.contains(f"^{NUMBER_PATTERN.pattern}$").any()
    is_text = (is_word & ~cells.str.contains("[0-9]")).any() or (is_word.any() and has_number)
    return SasType.TEXT if is_text else SasType.UNKNOWN
