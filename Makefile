PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-faults lint bench model lock

demo: .venv/installed
	$(BIN)/cpsnet demo

test: .venv/installed
	$(BIN)/pytest

test-faults: .venv/installed
	$(BIN)/pytest -m faults

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

bench: .venv/installed .venv-peers/installed
	$(BIN)/python -m benchmarks

model: .venv/installed
	$(BIN)/cpsnet train --simulated 1000 --seed 1 --test-share 0 --epoch-steps 4000 \
		--out models/shipped.safetensors

lock: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make lock" --quiet -o requirements.lock

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv==0.14.0

.venv/installed: pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.lock -e .
	touch $@

.venv-peers/installed: benchmarks/peers/requirements.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-peers
	$(BIN)/uv pip install --quiet --python .venv-peers/bin/python -r $<
	touch $@
