.PHONY: test-clients

# CLIENT_CACHE moves the npm packages' installs; PYTEST_ARGS="-k refresh" narrows the tests.
test-clients: $(READY)-clients  ## Other people's MCP clients, and MCP's conformance suite, against a hub (npm)
	$(BIN)/pytest tests/clients $(PYTEST_ARGS)
