PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

# Many container images set this, and then every Airflow process compiles Airflow anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-all lint bench screenshots

help:
	@echo "make demo         Watch tasks block and resume on a real Airflow, and leave its UI up"
	@echo "make test         Run the tests, or some: make test ARGS=tests/core"
	@echo "make test-all     Also those that need Chromium"
	@echo "make lint         Check style, types and imports"
	@echo "make bench        Run the benchmarks"
	@echo "make screenshots  Make the pictures in docs/images anew"

demo: $(INSTALLED)
	@$(BIN)/python -u -m harness.demo $(ARGS)

# More workers than cores, because most tests wait on one shared Airflow.
test: $(INSTALLED)
	$(BIN)/pytest -n 10 --dist loadgroup $(ARGS)

test-all:
	$(MAKE) test ARGS='-m "" $(ARGS)'

screenshots: $(INSTALLED)
	$(BIN)/python -m harness.screenshots $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 10) or sys.exit("This needs Python 3.10 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

$(INSTALLED): pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable . --group dev
	@touch $@
