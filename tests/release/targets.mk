.PHONY: test-release

# It needs the commit of the last release, so a shallow clone will not do.
test-release: $(READY)  ## From wheels, with real harnesses: docs/teams.md's walk, and an upgrade from the last release
	$(BIN)/python -m tests.release.wheels
	$(BIN)/python -m tests.harnesses claude pi codex -- tests/release $(PYTEST_ARGS)
