.PHONY: chaos chaos-proof

DATABASES ?= sqlite postgresql
SEED ?= 1
FAULTS ?= 250

# SECONDS=60 sets a time in place of a number of faults.
chaos: $(READY)  ## Kill, freeze, cut, rename, restore and roll back under load, then check every promise
	for database in $(DATABASES); do \
		$(BIN)/python -m tests.chaos --database $$database --seed $(SEED) $(if $(SECONDS),--seconds $(SECONDS),--faults $(FAULTS)) || exit; \
	done

chaos-proof: $(READY)  ## Take one guarantee out at a time; the checker must notice each
	$(BIN)/python -m tests.chaos --seed $(SEED) --seconds 25 --prove
