PYTHON ?= python3
SEED ?= 1
BIN := .venv/bin
INSTALLED := .venv/.installed

# Many container images set this, and then every Airflow process compiles Airflow anew.
unexport PYTHONDONTWRITEBYTECODE

# What `make tools` installs is found last.
export PATH := $(PATH):$(CURDIR)/.tools/bin
TOOLS ?= docker-compose redis-server mysql-server=8.4

.PHONY: help demo test test-all matrix chaos tools constraints lint bench screenshots

help:
	@echo "make demo         Watch tasks block and resume on a real Airflow, and leave its UI up"
	@echo "make test         Run the tests, or some: make test ARGS=tests/core"
	@echo "make test-all     Also those that need Chromium and docker-compose"
	@echo "make matrix       Run the main tests on each database, executor and version, or some: ARGS=mysql"
	@echo "make chaos        Kill Airflow's parts under 500 tasks with effects, and count: SEED=7"
	@echo "make tools        Install docker-compose, Redis and MySQL in .tools, with micromamba"
	@echo "make .env         Make the secrets that docker-compose.yaml needs"
	@echo "make lint         Check style, types and imports"
	@echo "make bench        Run the benchmarks, or some: make bench ARGS=board"
	@echo "make screenshots  Make the pictures in docs/images anew"

demo: $(INSTALLED)
	@$(BIN)/python -u -m harness.demo $(ARGS)

PYTEST = $(BIN)/pytest --dist loadgroup $(if $(MARKS),-m "$(MARKS)")

# Those of tests/live mostly wait for one Airflow, so they get more workers than cores, and the machine.
test: $(INSTALLED)
ifdef ARGS
	$(PYTEST) -n 6 $(ARGS)
else
	$(PYTEST) -n 4 --ignore=tests/live
	$(PYTEST) -n 10 tests/live
endif

test-all: MARKS := not chaos
test-all: test

matrix: $(INSTALLED)
	$(BIN)/python -m harness.matrix $(ARGS)

chaos: $(INSTALLED)
	CHAOS_SEED=$(SEED) $(BIN)/pytest -m chaos -s tests/chaos $(ARGS)

tools:
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools --channel conda-forge $(TOOLS)

# So that someone else's release cannot break a clean clone. ARGS=--upgrade takes the newest.
constraints: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.10 --no-header --no-annotate \
		pyproject.toml --group dev --group bench --output-file constraints.txt $(ARGS)

.env:
	umask 077 && $(PYTHON) -m harness.secrets > $@

screenshots: $(INSTALLED)
	$(BIN)/python -m harness.screenshots $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable . --group dev --group bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 10) or sys.exit("This needs Python 3.10 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable . --group dev
	@touch $@
