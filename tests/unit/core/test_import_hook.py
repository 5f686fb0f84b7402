import importlib
import importlib.util
import sys

import pytest

from roundsman.core.import_hook import call_after_import

MODULE_NAME = "import_hook_sample"


@pytest.fixture
def observed_values(tmp_path, monkeypatch):
    """Make a sample module importable, and yield a list for the callback's results."""
    (tmp_path / f"{MODULE_NAME}.py").write_text("VALUE = 7\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    yield []
    sys.modules.pop(MODULE_NAME, None)


def test_callback_runs_after_the_module_is_executed(observed_values):
    call_after_import(MODULE_NAME, lambda module: observed_values.append(module.VALUE))
    assert importlib.util.find_spec(MODULE_NAME) is not None
    assert observed_values == []
    importlib.import_module(MODULE_NAME)
    assert observed_values == [7]


def test_callback_runs_immediately_for_imported_module(observed_values):
    importlib.import_module(MODULE_NAME)
    call_after_import(MODULE_NAME, lambda module: observed_values.append(module.VALUE))
    assert observed_values == [7]


def test_hook_for_missing_module_keeps_the_import_error(observed_values):
    call_after_import("import_hook_missing", observed_values.append)
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("import_hook_missing")
    assert observed_values == []
