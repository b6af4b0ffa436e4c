"""Storage for per-row results, which are computed once and then read by tables, checks and reports."""

import os
import pickle
from collections.abc import Iterator
from pathlib import Path


class BatchStore[Batch]:
    """An append-only sequence, kept in a file under `spill_directory`, or in memory if that is None."""

    def __init__(self, spill_directory: Path | None) -> None:
        self._batches: list[Batch] = []
        self._path = spill_directory / f"rows-{os.urandom(8).hex()}" if spill_directory else None
        self._spilled_count = 0

    def append(self, batch: Batch) -> None:
        """Add `batch` at the end."""
        if self._path is None:
            self._batches.append(batch)
            return
        with self._path.open("ab") as file:
            pickle.dump(batch, file, pickle.HIGHEST_PROTOCOL)
        self._spilled_count += 1

    def __iter__(self) -> Iterator[Batch]:
        yield from self._batches
        if self._path and self._spilled_count:
            with self._path.open("rb") as file:
                for _ in range(self._spilled_count):
                    yield pickle.load(file)
