# Each target sets up what it needs in .venv. Choose the interpreters with `make PYTHON=... SLICER_PYTHON=...`.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Slicer 5.10 and 5.12 come with Python 3.12, and slicer-core has no build for the latest one.
SLICER_PYTHON ?= python3.12
SLICER_VENV := $(VENV)/slicer

# Only the tests use these: cmake checks the packaging, and the slicer-core and PySide6 wheels link to the rest.
LIBRARIES := cmake libgl1 libegl1 libxkbcommon0 libdbus-1-3 libglib2.0-0 libx11-6 libfontconfig1 libfreetype6 fonts-dejavu-core
# The live link is tested against the example programs of OpenIGTLink's own library, which come as source.
LIBRARIES += g++ libopenigtlink-dev openigtlink-examples
SLICER_TESTS := Testing/slicer_module $(addprefix Testing/engine/,files cli scan/test_inputs.py ct/test_commands.py)
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
APT_INSTALL := $(AS_ROOT) apt-get update -qq && $(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq

.PHONY: demo test test-engine test-slicer lint format libraries

demo: $(VENV)/.demo-ready
	$(BIN)/usreg demo

test: test-engine test-slicer

test-engine: $(VENV)/.test-ready libraries
	$(BIN)/python -m pytest --ignore Testing/slicer_module $(ARGS)

# The module, and the readers and commands again, on Slicer's Python and with its libraries.
test-slicer: $(SLICER_VENV)/.ready libraries
	$(SLICER_VENV)/bin/python -m pytest $(or $(ARGS),$(SLICER_TESTS))

lint: $(VENV)/.test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=USVolumeRegistration $(BIN)/lint-imports --no-cache

format: $(VENV)/.test-ready
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# A simulated install tells whether anything is missing, without root and under any release's package names.
libraries:
	@if command -v apt-get >/dev/null; then \
		LC_ALL=C apt-get install --simulate --no-upgrade $(LIBRARIES) 2>/dev/null | grep -q ' 0 newly installed' \
		|| { $(APT_INSTALL) --no-install-recommends $(LIBRARIES); }; \
	fi

# Debian and Ubuntu package Python's ensurepip separately.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 12) and "Python 3.12 or later is needed: make PYTHON=...")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { $(APT_INSTALL) python3-venv; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo-ready: pyproject.toml requirements-dev.txt | $(BIN)/pip
	$(BIN)/python -m pip install --quiet $(shell grep '^torch==' requirements-dev.txt) -e .
	@touch $@

$(VENV)/.test-ready: pyproject.toml requirements-dev.txt | $(BIN)/pip
	$(BIN)/python -m pip install --quiet -r requirements-dev.txt
	@touch $@

# Without a Python 3.12 at hand, micromamba fetches one from conda-forge.
$(SLICER_VENV)/bin/pip: | $(BIN)/pip
	@if $(SLICER_PYTHON) -c 'import ensurepip' 2>/dev/null; then $(SLICER_PYTHON) -m venv $(SLICER_VENV); \
	elif command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix $(abspath $(VENV))/python3.12 --channel conda-forge python=3.12 \
		&& $(VENV)/python3.12/bin/python -m venv $(SLICER_VENV); \
	else echo "The tests of the Slicer module need Python 3.12: make SLICER_PYTHON=..." >&2; exit 1; fi

$(SLICER_VENV)/.ready: pyproject.toml requirements-slicer.txt | $(SLICER_VENV)/bin/pip
	$(SLICER_VENV)/bin/python -m pip install --quiet -r requirements-slicer.txt
	@touch $@
