import numba
import pytest

from roundsman.core.jit import allocating_kernel, inline_kernel, kernel


@pytest.mark.parametrize("decorator", [kernel, inline_kernel, allocating_kernel])
def test_decorator_returns_python_function_when_jit_is_disabled(decorator, monkeypatch):
    def increment(value):
        return value + 1

    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    assert decorator(increment) is increment
