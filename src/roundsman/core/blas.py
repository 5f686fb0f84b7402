"""The process-wide size of the BLAS thread pools. Only entry points change it."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Within the block, run the BLAS libraries that are already loaded on one thread.

    The speed learner's matrices are too small to gain from threads, which would compete with its control
    loop. Enter the block after importing NumPy and SciPy.
    """
    from threadpoolctl import threadpool_limits

    with threadpool_limits(limits=1, user_api="blas"):
        yield
