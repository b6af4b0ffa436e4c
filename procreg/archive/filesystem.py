"""Locks, directory links and synchronization to disk, with their Windows variants."""

import errno
import os
import sys
from pathlib import Path

lazy from filelock import BaseFileLock, FileLock

if sys.platform == "win32":
    import _winapi

LOCK_POLL_SECONDS = 0.01


def create_lock(path: Path, *, blocking: bool = True) -> BaseFileLock:
    """Return an unacquired lock on `path`, which the operating system releases if its process is killed."""
    return FileLock(
        path, blocking=blocking, poll_interval=LOCK_POLL_SECONDS, thread_local=False, preserve_lock_file=True
    )


def is_link(path: Path) -> bool:
    """Return whether `path` is a symbolic link or a Windows junction, whether or not its target exists."""
    return path.is_symlink() or path.is_junction()


def replace_symlink(link: Path, target_name: str, temporary_path: Path) -> None:
    """Point `link` at the directory `target_name` beside it. This is atomic, except on Windows."""
    if sys.platform == "win32":  # a symbolic link needs a privilege there, and a junction does not
        _winapi.CreateJunction(str((link.parent / target_name).resolve()), str(temporary_path))
        link.unlink(missing_ok=True)
    else:
        temporary_path.symlink_to(target_name)
    temporary_path.replace(link)


def sync_file(path: str | Path) -> None:
    """Block until the contents of the file at `path` are on disk."""
    _sync_path(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)


def sync_directory(path: str | Path) -> None:
    """Block until the entries of the directory at `path` are on disk, where the file system supports that."""
    if sys.platform != "win32":  # Windows cannot open a directory
        try:
            _sync_path(path, os.O_RDONLY)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):
                raise


def _sync_path(path: str | Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
