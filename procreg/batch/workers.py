"""Executors for the jobs of a batch: processes on this machine, or a Dask cluster."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, override

lazy from distributed import Client

from procreg.errors import ExitStatus, JobError, MachineError, SourceLocation
from procreg.parallel import count_cores
from procreg.runtime_tuning import defer_numpy_packages, tune_process

DASK_LOGGER_NAMES = ("distributed", "distributed.client", "tornado.application")


class _IsolatedProcessExecutor(ThreadPoolExecutor):
    """Each thread drives a pool of one process, because a shared pool fails all its tasks when one process dies."""

    def __init__(self, worker_count: int) -> None:
        super().__init__(worker_count)
        self._thread_state = threading.local()
        self._pools: list[ProcessPoolExecutor] = []
        self._start_lock = threading.Lock()
        self._is_stopped = False

    @override
    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._call_in_process, fn, *args, **kwargs)

    def stop(self) -> None:
        """Kill all workers. For idle ones that is faster than waiting for them to unload their libraries."""
        self.shutdown(wait=False, cancel_futures=True)
        with self._start_lock:
            self._is_stopped = True
            for worker in multiprocessing.active_children():
                worker.kill()
        for pool in self._pools:
            pool.shutdown()

    def _call_in_process(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self._start_lock:
            if self._is_stopped:
                raise BrokenExecutor
            pool = getattr(self._thread_state, "pool", None) or self._create_pool()
            self._thread_state.pool = None
            if hasattr(signal, "pthread_sigmask"):  # inherited, so that Ctrl-C cannot hit a worker during its start
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            future = pool.submit(function, *args, **kwargs)
        result = future.result()
        self._thread_state.pool = pool  # reused only if its process survived
        return result

    def _create_pool(self) -> ProcessPoolExecutor:
        # Not forked: the child of a process with threads can inherit a lock that is never released.
        pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _initialize_worker)
        self._pools.append(pool)
        return pool


@contextmanager
def start_local_workers(worker_count: int | None) -> Iterator[Executor]:
    """Yield an executor with `worker_count` processes, by default one for each core."""
    executor = _IsolatedProcessExecutor(worker_count or count_cores())
    try:
        yield executor
    finally:
        executor.stop()


@contextmanager
def connect_to_cluster(address: str) -> Iterator[Executor]:
    """Yield an executor on the workers of the Dask scheduler at `address`."""
    try:
        client = Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except ImportError:
        raise MachineError("--cluster needs Dask. Install procreg with its `cluster` extra.") from None
    except ValueError as error:
        message = f"{error}. Give the scheduler's address, as in tcp://HOST:8786."
        raise JobError(SourceLocation("--cluster"), message) from None
    except OSError:
        raise MachineError(f"no Dask scheduler answers at {address}. Start it, or correct --cluster.") from None
    # Dask logs a traceback for each lost connection. Every job that it affects reports it in one line instead.
    for logger_name in DASK_LOGGER_NAMES:
        logging.getLogger(logger_name).setLevel(logging.CRITICAL)
    with client:
        yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]


def _initialize_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent receives Ctrl-C too, and stops its workers
    tune_process()
    defer_numpy_packages()
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(ExitStatus.INTERNAL_ERROR)
