PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: run setup open-mpi test test-slow lint bench clean

# Every rank would compile the sources again where Python may not keep its bytecode.
BYTECODE := $(BIN)/python -m compileall -q apps emu io jobs precision
# Both test processes would compile the engines.
ENGINES := $(BIN)/python -c "import emu; d = emu.Device(engine='cycle'); d.zeros((2, 2)); d.report()"
PYTEST := $(BIN)/python -m pytest -n 2 --dist worksteal

run: .venv/.run
	@$(BYTECODE)
	$(BIN)/mpirun -n 8 $(BIN)/python -m apps.swe

setup: .venv/.dev

# For the slow tests. It has a folder of its own, where it cannot take mpich's place.
open-mpi: .venv/.open-mpi

test: .venv/.dev
	@$(BYTECODE) && $(ENGINES)
	$(PYTEST) -m "not slow"

test-slow: .venv/.dev
	@$(BYTECODE) && $(ENGINES)
	$(PYTEST) -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks

clean:
	rm -rf .venv dist .mypy_cache .ruff_cache .pytest_cache .hypothesis .import_linter_cache

# The last line has Numba compile the timer once, so that the main job does not wait for it.
.venv/.run: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) -e '.[mpich]'
	$(BYTECODE)
	$(BIN)/python -c "import emu; d = emu.Device(); d.zeros((2, 2)); d.report()"
	touch $@

.venv/.open-mpi: .venv/.run
	$(INSTALL) --ignore-installed --no-warn-script-location --prefix .venv/openmpi openmpi
	touch $@

.venv/.dev .venv/.bench: .venv/.%: .venv/.run
	$(INSTALL) -e '.[mpich,$*]'
	touch $@
