"""The file names in an archive, and the search for its run directories."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

INDEX = "index.html"
PRIVATE = ".procreg"  # no job name starts with a dot
LATEST = "latest"
RUN_NAME = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{8}")
RUN_NAME_HASH_DIGITS = 8

MANIFEST = "manifest.json"
CHECKSUMS = "SHA256SUMS"
SIGNATURE = "SHA256SUMS.sig"
LOG = "run.log"
RESULTS = "results.json"
TABLES = "tables"
FIGURES = "figures"
INPUTS = "inputs"
JOB = "inputs/job.yaml"
DATA = "inputs/data.parquet"
TEMPLATES = "inputs/templates"


def format_run_name(started: str, manifest_sha256: str) -> str:
    """Return the directory name of a run, from its ISO 8601 start time and the hash of its manifest."""
    basic_timestamp = re.sub(r"[-:]|\..*|Z", "", started)
    return f"{basic_timestamp}Z-{manifest_sha256[:RUN_NAME_HASH_DIGITS]}"


def format_start_time(run_name: str) -> str:
    """Return the start time in `run_name` in the manifest's format, truncated to the second."""
    return re.sub(r"(....)(..)(..)T(..)(..)(..)Z.*", r"\1-\2-\3T\4:\5:\6.000000Z", run_name)


def list_run_names(job_directory: str | Path) -> list[str]:
    """Return the names of the runs in `job_directory`, ordered by their start to the second. Empty if it is absent."""
    try:
        names = os.listdir(job_directory)  # noqa: PTH208  (creating 50,000 Path objects takes longer than the listing)
    except FileNotFoundError, NotADirectoryError:
        return []
    return sorted(filter(RUN_NAME.fullmatch, names))


def is_run_directory(directory: Path) -> bool:
    """Return whether `directory` holds a run, even one that was renamed or has lost files."""
    if RUN_NAME.fullmatch(directory.name) or (directory / CHECKSUMS).is_file():
        return True
    return (directory / MANIFEST).is_file() and (directory / LOG).is_file()


def iter_run_directories(directory: Path) -> Iterator[Path]:
    """Yield `directory` if it is a run, or else every run below it. Links below it are not followed."""
    if is_run_directory(directory):
        yield directory
        return
    with os.scandir(directory) as entries:
        names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False) and entry.name != PRIVATE]
    for name in sorted(names):
        yield from iter_run_directories(directory / name)
