.PHONY: test-postgres

# PYTEST_ARGS="tests/ledger -k rooms" narrows the tests; SERVICES_CACHE moves the programs that it unpacks.
test-postgres: $(READY)  ## The ledger and end-to-end suites on PostgreSQL, Redis and two hub processes behind HAProxy
	$(BIN)/python -m tests.postgres --warm -n 2 --dist loadfile $(PYTEST_ARGS)
