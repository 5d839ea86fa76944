PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/ready

.PHONY: test demo lint pin

test: $(READY)
	$(BIN)/pytest -q -n 2

demo: $(READY)
	$(BIN)/gbdtlaunch demo

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@

# Run on the oldest supported Python, so that every pin installs there.
pin:
	$(PYTHON) -m venv --clear .venv-pin
	.venv-pin/bin/pip install -q -e '.[dev]'
	.venv-pin/bin/pip list --format=freeze --exclude-editable --exclude pip --exclude setuptools > constraints.txt
	rm -r .venv-pin
