.PHONY: test-as-macos test-harnesses-as-macos

AS_MACOS := tests/adapters/harnesses tests/daemon tests/e2e/test_identity.py tests/e2e/test_outages.py

test-as-macos: $(READY)  ## The tests of adapters and daemon, with psutil answering as on macOS (Linux)
	$(BIN)/python -m tests.macos pytest $(AS_MACOS) --warm -n 2 --dist loadfile $(PYTEST_ARGS)

test-harnesses-as-macos: $(READY)  ## test-harnesses in the same way
	$(BIN)/python -m tests.macos tests.harnesses $(HARNESSES) -- $(PYTEST_ARGS)
