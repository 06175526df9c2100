PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# Python compiles what is used. pip would compile everything, which takes minutes.
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable

.PHONY: run test lint setup format skill pins

run: $(READY)  ## Set up and serve
	$(BIN)/transit serve

test: lint  ## Every check that needs nothing but Python
	$(BIN)/pytest -n 3 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) '.[dev]'
	touch $@

$(READY)-%: $(READY)  # another of pyproject.toml's extras
	$(INSTALL) '.[$*]'
	touch $@

format: $(READY)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .

skill: $(READY)  ## Regenerate the tool reference in SKILL.md and its copy in the docs
	$(BIN)/python -m scripts.sync_skill

pins:  ## Pin the newest versions that pyproject.toml allows (needs uv)
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --upgrade --output-file constraints.txt

# Suites that install more than Python packages bring their own targets.
-include tests/*/targets.mk
