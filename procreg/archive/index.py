"""Keep index.html current. Runs never change, so rows are cached, and only jobs with other runs are rendered again."""

import hashlib
import json
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from procreg.archive import layout
from procreg.archive.confirmations import read_confirmation
from procreg.archive.index_pages import (
    DAMAGED,
    JobSection,
    RunRow,
    hash_renderer,
    render_index_page,
    render_job_page,
    render_job_section,
    render_run_row,
)
from procreg.archive.staging import lock_archive
from procreg.errors import JobError, SourceLocation

GENERATOR_TAG = b'<meta name="generator" content="procreg">'
GENERATOR_TAG_SEARCH_BYTES = 1000
CACHE_DIRECTORY = f"{layout.PRIVATE}/index"
MAX_INLINE_RUNS = 8  # a job with more gets a page of its own, which keeps index.html small


def validate_output_directory(output_directory: Path) -> None:
    """Raise JobError if runs cannot be written to `output_directory`, or if that would overwrite a foreign page."""
    path_bytes = os.fsencode(output_directory.absolute())
    try:
        path_bytes.decode()
    except UnicodeDecodeError:  # polars opens only UTF-8 paths
        reason = f"the path {path_bytes.decode(errors='backslashreplace')} is not valid UTF-8."
        raise JobError(SourceLocation("--out"), f"{reason} Rename the directory, or give another one.") from None
    if output_directory.exists() and not output_directory.is_dir():
        raise JobError(SourceLocation(str(output_directory)), "this is a file. Give --out a directory.")
    with suppress(FileNotFoundError), (output_directory / layout.INDEX).open("rb") as page:
        if (prefix := page.read(GENERATOR_TAG_SEARCH_BYTES)) and GENERATOR_TAG not in prefix:
            hint = "Move it, or give --out another directory."
            raise JobError(SourceLocation(page.name), f"procreg did not write this page. {hint}")


def has_index(directory: Path) -> bool:
    """Return whether `directory` holds an index.html that procreg wrote."""
    with suppress(FileNotFoundError), (directory / layout.INDEX).open("rb") as page:
        return GENERATOR_TAG in page.read(GENERATOR_TAG_SEARCH_BYTES)
    return False


def update_index(output_directory: Path) -> None:
    """Rewrite index.html to list the runs that are in `output_directory` now."""
    with lock_archive(output_directory):
        write_index(output_directory)


def write_index(output_directory: Path, excluded_runs: Mapping[str, Collection[str]] = frozendict()) -> None:
    """Write index.html without `excluded_runs`, which holds run names by job. The caller holds the archive lock."""
    (output_directory / CACHE_DIRECTORY).mkdir(exist_ok=True)
    sections, confirmations = [], {}
    for job_directory in output_directory.iterdir():
        excluded_names = excluded_runs.get(job_directory.name, ())
        run_names = []
        with suppress(PermissionError):
            run_names = [name for name in layout.list_run_names(job_directory) if name not in excluded_names]
        if run_names:
            section = _update_job(job_directory, run_names)
            sections.append(section)
            # A confirmation of an earlier run says nothing about the newest.
            if (confirmation := read_confirmation(job_directory)) and confirmation[0] == section.newest_complete_run:
                confirmations[section.name] = confirmation[1]
    _replace_file(output_directory / layout.INDEX, render_index_page(sections, confirmations), output_directory)


def _update_job(job_directory: Path, run_names: list[str]) -> JobSection:
    """Return the job's section of the index, and rewrite its own page if its runs have changed."""
    output_directory = job_directory.parent
    stem = f"{CACHE_DIRECTORY}/{hashlib.sha256(os.fsencode(job_directory.name)).hexdigest()[:16]}"
    section_path, rows_path = output_directory / f"{stem}.section.json", output_directory / f"{stem}.rows.json"
    section_key = hashlib.sha256(" ".join([hash_renderer(), *run_names]).encode()).hexdigest()
    if cached_section := _read_cache(section_path, section_key):
        return JobSection(*cached_section)
    section_path.unlink(missing_ok=True)  # if the process is killed below, the job's page is written again

    cached_rows = {row[0]: RunRow(*row) for row in _read_cache(rows_path, hash_renderer()) or []}
    rows = [cached_rows.get(name) or render_run_row(job_directory / name) for name in run_names]
    rows.sort(key=lambda row: row.started, reverse=True)
    page_url = f"{stem}.html"
    if len(rows) > MAX_INLINE_RUNS:
        page = render_job_page(job_directory.name, rows, index_directory_url="../" * page_url.count("/"))
        _replace_file(output_directory / page_url, page, output_directory)
    else:
        (output_directory / page_url).unlink(missing_ok=True)
    section = render_job_section(job_directory.name, rows, MAX_INLINE_RUNS, page_url)

    readable_rows = [row for row in rows if row.status != DAMAGED]  # a damaged run may be restored
    with suppress(OSError):  # the caches only save time
        _replace_file(rows_path, json.dumps({hash_renderer(): readable_rows}), output_directory)
        if len(readable_rows) == len(rows):
            _replace_file(section_path, json.dumps({section_key: section}), output_directory)
    return section


def _read_cache(path: Path, key: str) -> Any:
    try:
        return json.loads(path.read_bytes()).get(key)
    except OSError, ValueError:
        return None


def _replace_file(path: Path, text: str, output_directory: Path) -> None:
    temporary_path = output_directory / layout.PRIVATE / "index.tmp"
    try:
        temporary_path.write_bytes(text.encode(errors="replace"))
        temporary_path.replace(path)
    except OSError as error:
        temporary_path.unlink(missing_ok=True)
        raise OSError(error.errno, f"the file cannot be updated: {error.strerror}", str(path)) from None
