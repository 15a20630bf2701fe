PYTHON ?= python3
PYTHONS ?= 3.11 3.13
UV := .tools/bin/uv
BIN := .venv/bin
# --inexact leaves in place what you added yourself, such as torch for the benchmarks.
SYNC := $(UV) sync --quiet --locked --inexact --compile-bytecode --python .tools/bin/python

.PHONY: demo test lint bench experiments check-gpu check-release setup

demo: setup
	$(BIN)/rnnlab compare

test: setup
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python -m experiments.bench $(ONLY)

check-gpu: | $(UV)
	$(SYNC) --extra cuda
	$(BIN)/python -m experiments.gpu

check-release: | $(UV)
	.ci/release $(PYTHONS)

experiments: $(patsubst experiments/%.py,experiment-%,$(wildcard experiments/[a-z]*.py))

experiment-%: setup
	$(BIN)/python -m experiments.$* $(ARGS)

setup: .venv/.synced

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/.synced: pyproject.toml uv.lock | $(UV)
	$(SYNC)
	touch $@
