"""Post-import hooks. Every command imports this module, so it imports nothing that is slow to load."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType


def call_after_import(module_name: str, callback: Callable[[ModuleType], None]) -> None:
    """Call `callback` with the module `module_name` once it is imported, or now if it already is."""
    module = sys.modules.get(module_name)
    if module is None:
        sys.meta_path.insert(0, _PostImportFinder(module_name, callback))
    else:
        callback(module)


class _PostImportFinder:
    """A meta path finder that delegates to the other finders, and extends the loader that they return."""

    def __init__(self, module_name: str, callback: Callable[[ModuleType], None]) -> None:
        self._module_name = module_name
        self._callback = callback
        self._is_delegating = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self._module_name or self._is_delegating:
            return None
        self._is_delegating = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_delegating = False
        if spec is None or spec.loader is None:
            return spec
        execute_module = spec.loader.exec_module

        def execute_and_call_back(module: ModuleType) -> None:
            execute_module(module)
            if module.__name__ == name:  # an archive's loader serves several modules
                self._callback(module)

        spec.loader.exec_module = execute_and_call_back  # type: ignore[method-assign]
        return spec
