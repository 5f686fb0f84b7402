"""Numba decorators and cache handling. With `NUMBA_DISABLE_JIT=1`, kernels run as plain Python."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from roundsman.core.kernel_compiler import InlineKernelCompiler, KernelCompiler, KernelDispatcher
from roundsman.core.parallel import get_cpu_count

COMPILER_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that allocates no memory.

    Reference counting is disabled, so passing a tuple of arrays to another kernel costs nothing.
    """
    return _compile_function(function, _nrt=False, forceinline=True)


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that allocates no memory into the kernels that call it. Python runs it uncompiled.

    For most such functions, a Python entry point would take longer to compile than the function itself.
    """
    return _register_function(function, forceinline=True)


def outlined_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inline_kernel`, but a kernel holds one copy for all its calls. For large functions."""
    return _register_function(function, forceinline=False)


def allocating_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that creates arrays or reads a typed list."""
    return _compile_function(function, _nrt=True)


def _register_function[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    register = register_jitable(
        pipeline_class=InlineKernelCompiler, _nrt=False, **COMPILER_OPTIONS, **options
    )
    return cast(Function, register(function))


def _compile_function[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    if numba.config.DISABLE_JIT:
        return function
    target_options = {"nopython": True, "nogil": True, **COMPILER_OPTIONS, **options}
    dispatcher = KernelDispatcher(function, targetoptions=target_options, pipeline_class=KernelCompiler)
    with suppress(RuntimeError):  # raised if neither the package nor the user's cache directory is writable
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


class _FirstCompilationListener(event.Listener):  # type: ignore[misc]
    def __init__(self, callback: Callable[[Any], object]) -> None:
        self._callback = callback
        self._has_fired = False

    def on_start(self, compile_event: Any) -> None:
        if not self._has_fired:
            self._has_fired = True
            self._callback(compile_event.data["dispatcher"])

    def on_end(self, compile_event: Any) -> None:
        pass


def on_first_compilation(callback: Callable[[Any], object]) -> AbstractContextManager[object]:
    """Within the block, call `callback` with the dispatcher of the first kernel that misses the cache."""
    listener = _FirstCompilationListener(callback)
    return cast(AbstractContextManager[object], event.install_listener("numba:compile", listener))


@contextmanager
def compile_in_background(warm_up: Callable[[], None]) -> Iterator[None]:
    """If the block has to compile, run `warm_up` in a second process to fill the disk cache concurrently.

    `warm_up` must be a module-level function. If the second process fails, its kernels compile on first use.
    """
    script = f"from {warm_up.__module__} import {warm_up.__name__} as warm_up; warm_up()"
    processes: list[subprocess.Popen[bytes]] = []

    def start_process(dispatcher: Any) -> None:
        if get_cpu_count() > 1 and dispatcher.stats.cache_path:
            command = [sys.executable, "-P", "-c", script]
            processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))

    try:
        with on_first_compilation(start_process):
            yield
        for process in processes:
            process.wait()
    finally:
        for process in processes:
            process.kill()
