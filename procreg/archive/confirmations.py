"""When `--skip-unchanged` last found each job unchanged. It is stored outside the runs, which never change."""

import os
from pathlib import Path

from procreg.archive import layout
from procreg.archive.manifest import get_timestamp

DIRECTORY = f"{layout.PRIVATE}/confirmed"


def record_confirmation(run_directory: Path) -> None:
    """Record that `run_directory` has the current inputs of its job. The next update of the index shows it."""
    job_directory = run_directory.parent
    path = job_directory.parent / DIRECTORY / job_directory.name
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{os.urandom(8).hex()}")
    temporary_path.write_bytes(f"{run_directory.name} {get_timestamp()}".encode())
    temporary_path.replace(path)


def read_confirmation(job_directory: Path) -> tuple[str, str] | None:
    """Return the name of the run that was last confirmed and the timestamp, or None if there is no record."""
    try:
        run_name, timestamp = (job_directory.parent / DIRECTORY / job_directory.name).read_text("ascii").split()
    except OSError, ValueError:
        return None
    return run_name, timestamp
