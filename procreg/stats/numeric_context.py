"""The floating-point settings under which all statistics are computed."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController


@contextmanager
def use_reproducible_arithmetic() -> Iterator[None]:
    """Treat 0/0 as a missing result, and use one BLAS thread so that the last bits are the same on every run."""
    with np.errstate(all="ignore"), _get_thread_controller().limit(limits=1, user_api="blas"):
        yield


@cache
def _get_thread_controller() -> ThreadpoolController:
    return ThreadpoolController()
