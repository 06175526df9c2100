PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
SUITE := tests --warm -n 4 --dist loadfile --no-loadscope-reorder
PINNED := --quiet --constraint constraints.txt
# Python's own pip, if it has one, spares the seconds that it takes to put another in .venv.
pip = $(PYTHON) -m pip --python $(BIN)/python install $(PINNED) $1 \
	|| { $(BIN)/python -m ensurepip && $(BIN)/python -m pip install $(PINNED) $1; }
# uv takes seconds where pip takes minutes, but only pip knows of a mirror that is set in pip.conf.
install = $(BIN)/uv pip install --python $(BIN)/python $(PINNED) --editable $1 || $(call pip,--editable $1)

# Container images often set this, and each test process would then compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run quick test pytest lint setup format skill pins

run: $(READY)  ## Set up and serve
	$(BIN)/transit serve

quick: .venv/.compiled  ## The tests that start no process
	$(BIN)/pytest tests --quick -n 2 --dist worksteal

test: $(READY)  ## Every check that needs nothing but Python
	@$(MAKE) --no-print-directory --jobs 2 lint pytest

pytest: .venv/.compiled
	$(BIN)/pytest $(SUITE)

.venv/.compiled: $(READY)  # once, and not by each worker for itself
	-$(BIN)/pytest --collect-only >/dev/null
	$(BIN)/python -c 'import daphne.server, django.contrib.admin, django.db.migrations, mcp.server.stdio'
	touch $@

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv --without-pip .venv
	$(call pip,uv)
	$(call install,'.[dev]')
	touch $@

$(READY)-%: $(READY)  # another of pyproject.toml's extras
	$(call install,'.[$*]')
	touch $@

format: $(READY)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .

skill: $(READY)  ## Regenerate the tool references in SKILL.md and the docs
	$(BIN)/python -m scripts.sync_skill

pins: $(READY)  ## Pin the newest versions that pyproject.toml allows
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --upgrade --output-file constraints.txt

# Suites that install more than Python packages bring their own targets.
-include tests/*/targets.mk
