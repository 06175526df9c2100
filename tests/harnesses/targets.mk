.PHONY: test-harnesses

# HARNESSES="claude pi" picks some; HARNESS_CACHE moves their installs; PYTEST_ARGS="-k backlog" narrows the tests.
test-harnesses: $(READY)  ## The real harnesses, offline, against a mock model (Linux and npm)
	$(BIN)/python -m tests.harnesses $(HARNESSES) -- -n 3 $(PYTEST_ARGS)
