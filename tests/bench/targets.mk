.PHONY: bench

PEERS := .cache/peers
BENCH_PATH := $(CURDIR)/$(PEERS)/bin:$(PATH)

bench: $(READY)-bench $(PEERS)/bin/hcom  ## Measure Transit beside its peers; ONLY="latency rate" picks parts
	PATH="$(BENCH_PATH)" $(BIN)/python -m tests.bench $(ONLY)

$(PEERS)/bin/hcom:
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet hcom==0.7.31
	command -v nats-server || tests/bench/fetch_nats.sh $(PEERS)/bin || echo "No NATS: SQLite commits stand in for it."
