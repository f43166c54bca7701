PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint setup benchmark

run: .venv/.run-ready
	$(BIN)/python main.py --config=configs/opinion.py --workdir=runs/opinion

test: lint
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: setup
	$(BIN)/python -m benchmarks

setup: .venv/.dev-ready

.venv/.run-ready: pyproject.toml requirements.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	$(BIN)/python scripts/install_wordnet.py
	$(BIN)/python scripts/install_spacy_model.py
	touch $@

.venv/.dev-ready: .venv/.run-ready
	$(BIN)/pip install --quiet -e '.[dev]'
	touch $@
