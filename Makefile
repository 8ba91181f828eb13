PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --constraint constraints.txt --editable

# The tests that start no process, and compile at most a linear model.
QUICK := $(filter-out %openml.py %reading.py %contract.py, $(wildcard tests/envs/test_*.py)) \
	$(addprefix tests/agents/test_, baselines.py declarations.py foreign_envs.py ope.py) \
	$(addprefix tests/experiments/test_, log_tables.py recommendation.py reports.py) -m "not slow"

# The test install leaves bytecode to the first import, and the tests start many processes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs lint quick test oldest gpu

demo: .venv/.product
	$(BIN)/neucb compare --out results/demo

docs: .venv/.dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

quick: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(QUICK)

test: .venv/.dev
	$(MAKE) --jobs 2 lint docs
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# Every dependency at the lower bound that pyproject.toml declares, except torch.
oldest:
	$(PYTHON) -m venv .venv-oldest
	grep -oE '[a-z0-9-]+>=[0-9.]+' pyproject.toml | grep -vE '^(torch|setuptools)' | sed 's/>=/==/' > .venv-oldest/pins.txt
	grep '^torch==' constraints.txt >> .venv-oldest/pins.txt
	.venv-oldest/bin/pip install --constraint .venv-oldest/pins.txt --editable ".[dev]"
	.venv-oldest/bin/pytest --numprocesses 2

gpu: .venv/.dev
	NEUCB_REQUIRE_GPU=1 $(BIN)/pytest -m gpu
	$(BIN)/python -m benchmarks.replicas --device cuda --out results/gpu.md

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[dev]" --no-compile
	touch $@ .venv/.product
