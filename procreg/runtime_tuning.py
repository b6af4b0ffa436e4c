"""Interpreter and allocator settings for the command and its workers. A caller's Python process is never tuned."""

import ctypes
import gc
import os
import sys
from importlib.util import LazyLoader, find_spec, module_from_spec

lazy import numpy as np

GC_ALLOCATION_THRESHOLD = 1_000_000
CORES_PER_ARENA = 4
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
TRIM_THRESHOLD_BYTES = 200 << 20
MMAP_THRESHOLD_BYTES = 32 << 20
UNUSED_NUMPY_PACKAGES = ("testing", "f2py")


def tune_process() -> None:
    """Configure BLAS, the garbage collector and the allocators. Call it before NumPy or polars is imported."""
    # The fit uses one BLAS thread, and starting the others takes time.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Imports and page layout allocate many objects and create few reference cycles.
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    _configure_allocators()


def defer_numpy_packages() -> None:
    """Load UNUSED_NUMPY_PACKAGES on first use. SciPy imports them, and pytest with them: a seventh of a short run."""
    for name in UNUSED_NUMPY_PACKAGES:
        if name not in vars(np) and (spec := find_spec(f"numpy.{name}")) and spec.loader:
            spec.loader = LazyLoader(spec.loader)
            module = sys.modules[spec.name] = module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(np, name, module)


def _configure_allocators() -> None:
    """Retain freed memory between batches of rows. Page faults otherwise take a tenth of a large run."""
    arena_count = 1 + (os.cpu_count() or 1) // CORES_PER_ARENA
    os.environ.setdefault("_RJEM_MALLOC_CONF", f"dirty_decay_ms:5000,narenas:{arena_count}")  # polars' jemalloc
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES)
        mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
        mallopt(M_ARENA_MAX, arena_count)
