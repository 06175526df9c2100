.PHONY: test-install test-oldest

OLDEST := .cache/oldest

test-install: $(READY)  ## Install from a wheel and from a git URL, and run the demo outside the checkout
	$(BIN)/python -m ensurepip >/dev/null
	$(BIN)/pytest tests/install

test-oldest: $(READY)  ## The tests of `make test`, with the oldest libraries that pyproject.toml allows
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip compile pyproject.toml --extra postgres --extra s3 --resolution lowest-direct \
		--python $(OLDEST) --quiet --output-file $(OLDEST)/versions.txt
	$(BIN)/uv pip install --quiet --python $(OLDEST) --constraint $(OLDEST)/versions.txt --editable '.[dev]'
	$(OLDEST)/bin/pytest $(SUITE)
