.PHONY: test-clients

# CLIENT_CACHE moves the npm packages' installs; PYTEST_ARGS="-k typescript" narrows the tests.
test-clients: export CLIENT_CACHE ?= $(HOME)/.cache/transit-clients
test-clients: $(READY)-clients  ## Other people's MCP clients, and MCP's conformance suite, against a hub (npm)
	$(BIN)/python -m tests.clients.packages
	$(BIN)/pytest tests/clients $(PYTEST_ARGS)
