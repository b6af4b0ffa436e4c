"""SHA256SUMS, in the format of coreutils' sha256sum."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from procreg.archive import layout

SEPARATOR = b"  "
# Finder and Explorer write these into any directory that a user opens or copies.
FILE_MANAGER_METADATA = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini", re.IGNORECASE)


def hash_file(path: str | Path) -> str:
    """Return the SHA-256 of the file at `path`, in hexadecimal."""
    with open(path, "rb") as file:  # noqa: PTH123  (building a Path takes longer than hashing a small file)
        return hashlib.file_digest(file, "sha256").hexdigest()


def iter_files(directory: str | Path, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield the relative POSIX path and the entry of everything below `directory` that is not a directory."""
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from iter_files(entry.path, f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name, entry


def write_checksums(run_directory: Path, known_hashes: Mapping[str, str] = frozendict()) -> None:
    """Write SHA256SUMS for the files of `run_directory`, hashing those that `known_hashes` does not name."""
    lines = [
        _format_line(name, known_hashes.get(name) or hash_file(entry.path)) + b"\n"
        for name, entry in sorted(_list_covered_files(run_directory).items())
    ]
    (run_directory / layout.CHECKSUMS).write_bytes(b"".join(lines))


def read_listed_names(run_directory: Path) -> list[str]:
    """Return the file names in SHA256SUMS, as it spells them."""
    lines = (run_directory / layout.CHECKSUMS).read_bytes().splitlines()
    return [os.fsdecode(line.partition(SEPARATOR)[2]) for line in lines]


def find_checksum_mismatches(run_directory: Path) -> list[str]:
    """Return a message for each changed, missing or added file.

    Only files found in `run_directory` are opened, whatever paths SHA256SUMS lists.
    """
    if not (run_directory / layout.CHECKSUMS).is_file():
        return [f"{layout.CHECKSUMS} is missing"]
    *lines, unterminated_line = (run_directory / layout.CHECKSUMS).read_bytes().split(b"\n")
    lines_by_name = {line.partition(SEPARATOR)[2]: line for line in lines}
    is_malformed = unterminated_line or not lines or len(lines_by_name) < len(lines)
    mismatches = [f"{layout.CHECKSUMS} is damaged"] if is_malformed else []
    for name, entry in sorted(_list_covered_files(run_directory).items()):
        line = lines_by_name.pop(_escape_name(name), None)
        if line is None:
            if not FILE_MANAGER_METADATA.fullmatch(entry.name):
                mismatches.append(f"{name} was added")
        elif not entry.is_file() or line != _format_line(name, hash_file(entry.path)):
            mismatches.append(f"{name} has changed")
    return mismatches + [f"{name.decode(errors='replace')} is missing" for name in lines_by_name]


def _list_covered_files(run_directory: Path) -> dict[str, os.DirEntry[str]]:
    return {
        name: entry for name, entry in iter_files(run_directory) if name not in (layout.CHECKSUMS, layout.SIGNATURE)
    }


def _escape_name(name: str) -> bytes:
    return os.fsencode(name).replace(b"\\", b"\\\\").replace(b"\n", b"\\n").replace(b"\r", b"\\r")


def _format_line(name: str, digest: str) -> bytes:
    escaped_name = _escape_name(name)
    escape_marker = b"\\" if b"\\" in escaped_name else b""
    return escape_marker + digest.encode() + SEPARATOR + escaped_name
