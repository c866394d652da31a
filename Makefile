# Each target sets up what it needs in .venv. Choose the interpreter with `make PYTHON=python3.12 ...`.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Only the tests use these: cmake checks the packaging, and the slicer-core and PySide6 wheels link to the rest.
LIBRARIES := cmake libgl1 libegl1 libxkbcommon0 libdbus-1-3 libglib2.0-0 libx11-6 libfontconfig1 libfreetype6 fonts-dejavu-core
# The live link is tested against the example programs of OpenIGTLink's own library, which come as source.
LIBRARIES += g++ libopenigtlink-dev openigtlink-examples
OLDEST := SimpleITK==2.5.5 pydicom==2.4.5
OLDEST_TESTS := $(addprefix Testing/engine/,files cli scan/test_inputs.py ct/test_commands.py)
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
APT_INSTALL := $(AS_ROOT) apt-get update -qq && $(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq

.PHONY: demo test test-oldest lint format libraries

demo: $(VENV)/.demo-ready
	$(BIN)/usreg demo

test: $(VENV)/.test-ready libraries
	$(BIN)/python -m pytest $(ARGS)

# The readers and commands again, with the SimpleITK that Slicer 5.12 bundles and the oldest pydicom that is declared.
test-oldest: $(VENV)/.oldest-ready
	PYTHONPATH=$(abspath $(VENV))/oldest $(BIN)/python -m pytest $(OLDEST_TESTS) $(ARGS)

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
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=...")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { $(APT_INSTALL) python3-venv; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo-ready: pyproject.toml requirements-dev.txt | $(BIN)/pip
	$(BIN)/python -m pip install --quiet $(shell grep '^torch==' requirements-dev.txt) -e .
	@touch $@

$(VENV)/.test-ready: pyproject.toml requirements-dev.txt | $(BIN)/pip
	$(BIN)/python -m pip install --quiet -r requirements-dev.txt
	@touch $@

$(VENV)/.oldest-ready: Makefile $(VENV)/.test-ready
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $(VENV)/oldest $(OLDEST)
	@touch $@
