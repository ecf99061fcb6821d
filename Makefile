PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint deploy/constraints.txt
QUESTION ?= What happens to a job when its worker is killed?

.PHONY: demo test lint constraints node

demo: $(VENV)/.core  ## Answer a question from these docs, through a real Celery worker
	@$(BIN)/airwing run "$(QUESTION)" --ingest docs

test: $(VENV)/.test  ## Run the tests. ARGS is passed to pytest
	$(BIN)/python -m pytest --numprocesses 4 --dist worksteal $(ARGS)

node: | $(BIN)/python  ## Install the JavaScript packages that some tests use
	npm install --silent --no-package-lock --no-audit --no-fund --prefix $(VENV)/node @ag-ui/client@1.0.5 axe-core@4.14.1

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports

constraints: $(VENV)/.lint  ## Pin every dependency again, at its newest version
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --upgrade --quiet \
		--no-header --no-annotate --no-emit-package airwing --output-file deploy/constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Airwing needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml deploy/constraints.txt | $(BIN)/python
	@echo "Installing Airwing into $(VENV) ..." >&2
	@$(INSTALL) --editable .
	@touch $@

$(VENV)/.test: $(VENV)/.core
	$(INSTALL) --editable '.[test]'
	@touch $@

$(VENV)/.lint: $(VENV)/.test
	$(INSTALL) --editable '.[test,lint]'
	@touch $@
