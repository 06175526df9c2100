PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PINNED := --quiet --constraint constraints.txt
# uv takes seconds where pip takes minutes, but only pip knows of a mirror that is set in pip.conf.
install = $(BIN)/uv pip install --python $(BIN)/python $(PINNED) --editable $1 || $(BIN)/pip install $(PINNED) --editable $1

.PHONY: run test collect lint setup format skill pins

run: $(READY)  ## Set up and serve
	$(BIN)/transit serve

test: $(READY)  ## Every check that needs nothing but Python
	$(MAKE) --no-print-directory --jobs 2 lint collect
	$(BIN)/pytest tests --warm -n 4 --dist loadfile

collect: $(READY)  # compiles what the tests import, which each worker would otherwise do for itself
	-$(BIN)/pytest --collect-only >/dev/null
	$(BIN)/python -c 'import daphne.server, django.contrib.admin, django.db.migrations, mcp.server.stdio'

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install $(PINNED) uv
	$(call install,'.[dev]')
	touch $@

$(READY)-%: $(READY)  # another of pyproject.toml's extras
	$(call install,'.[$*]')
	touch $@

format: $(READY)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .

skill: $(READY)  ## Regenerate the tool reference in SKILL.md and its copy in the docs
	$(BIN)/python -m scripts.sync_skill

pins: $(READY)  ## Pin the newest versions that pyproject.toml allows
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --upgrade --output-file constraints.txt

# Suites that install more than Python packages bring their own targets.
-include tests/*/targets.mk
