PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
SOURCES := $(shell find src -name '*.py')

.PHONY: demo test test-unit lint

demo: .venv/installed .venv/kernels
	$(BIN)/roundsman inventory scan retail

# The tests start hundreds of Python processes, which start faster from cached bytecode.
test: .venv/installed-dev .venv/kernels $(BIN)/micropython .venv/installed-ros
	sh tests/install-chromium.sh
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-unit: .venv/installed-dev .venv/kernels
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile tests/unit

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -V || { echo "Install Python 3.14, or name 3.12 or 3.13: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed

.venv/installed-ros: pyproject.toml tests/integration/ros/install.sh | .venv/installed-dev
	sh tests/integration/ros/install.sh
	@touch $@

$(BIN)/micropython: | $(BIN)/pip
	sh tests/install-micropython.sh

# Numba's cache misses an edit to a kernel that another file calls, so any edit clears it.
.venv/kernels: $(SOURCES) | $(BIN)/pip
	@find src -name '*.nb[ic]' -delete
	@touch $@
