.PHONY: test-install

test-install: $(READY)  ## Install from a wheel and from a git URL, and run the demo outside the checkout
	$(BIN)/python -m ensurepip >/dev/null
	$(BIN)/pytest tests/install
