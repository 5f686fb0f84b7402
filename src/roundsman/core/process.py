"""Process-wide interpreter settings. Only entry points (commands and worker initializers) call these."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

GC_ALLOCATION_THRESHOLD = 50_000  # net object allocations between collections of the youngest generation
SHORT_SWITCH_INTERVAL = 0.0005  # s


def configure_garbage_collector() -> None:
    """Collect reference cycles less often, and not at all when the interpreter exits.

    At the default threshold, collections take a tenth of the time of a large report. Those at exit traverse
    all of Numba's and SciPy's objects.
    """
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    atexit.register(_skip_final_collections)


def _skip_final_collections() -> None:
    if "triton" not in sys.modules:  # PyTorch imports it, and it prints a leak report unless it is collected
        gc.freeze()


def freeze_heap() -> None:
    """Exclude all existing objects from future garbage collections.

    Call this between the kernels' warmup and a real-time loop: a full collection over Numba's and SciPy's
    objects would block one step for about 70 ms.
    """
    gc.collect()
    gc.freeze()


@contextmanager
def pause_garbage_collector() -> Iterator[None]:
    """Collect no reference cycles within the block, which allocates many objects and creates few cycles."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@contextmanager
def use_short_switch_interval(interval: float = SHORT_SWITCH_INTERVAL) -> Iterator[None]:
    """Within the block, a thread waits at most about `interval` seconds for the global interpreter lock."""
    previous_interval = sys.getswitchinterval()
    sys.setswitchinterval(interval)
    try:
        yield
    finally:
        sys.setswitchinterval(previous_interval)
