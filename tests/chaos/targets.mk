.PHONY: chaos chaos-proof

DATABASES ?= sqlite postgresql
SEED ?= 1

# SECONDS=60 sets a time in place of 200 faults and 100,000 messages.
chaos: $(READY)  ## Kill, freeze and cut every part under load, then check every promise
	for database in $(DATABASES); do \
		$(BIN)/python -m tests.chaos --database $$database --seed $(SEED) $(if $(SECONDS),--seconds $(SECONDS) --pause 1.2) || exit; \
	done

chaos-proof: $(READY)  ## Take five guarantees out in turn; the checker must notice each
	$(BIN)/python -m tests.chaos --seed $(SEED) --seconds 45 --pause 0.5 --prove
