"""An ordered map over worker processes, and the CPU count."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor

import numba

from roundsman.core.process import configure_garbage_collector


def get_cpu_count() -> int:
    """Return the number of cores that this process may use. `NUMBA_NUM_THREADS` overrides it."""
    return int(numba.config.NUMBA_NUM_THREADS)


def parallel_map[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    process_count: int | None,
    initializer: Callable[[], None] | None = None,
) -> Iterator[Result]:
    """Yield `function(item)` for each of `items`, in order, from up to `process_count` worker processes.

    `process_count=None` means one process for each core. Each worker first calls `initializer`. If one
    process is enough, the work is done in the calling process, and `initializer` is not called.
    """
    process_count = min(process_count or get_cpu_count(), len(items))
    if process_count <= 1:
        yield from map(function, items)
        return
    pool = ProcessPoolExecutor(
        process_count, multiprocessing.get_context("spawn"), _initialize_worker, initargs=(initializer,)
    )
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)


def _initialize_worker(initializer: Callable[[], None] | None) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    configure_garbage_collector()
    if initializer is not None:
        initializer()


def _exit_with_parent() -> None:
    """Exit when the parent process does. An orphaned worker would keep its run directory locked."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
