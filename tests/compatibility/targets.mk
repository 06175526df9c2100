.PHONY: compatibility-fixtures

compatibility-fixtures: $(READY)  ## Record this version's fixtures, just before it is released
	$(BIN)/python -m tests.compatibility.recording
