.PHONY: test-browser

CHROMIUM ?= $(shell command -v chromium || command -v chromium-browser || command -v google-chrome)

test-browser: $(READY)-browser  ## The console in the system's Chromium; CHROMIUM=PATH names another
	@if [ -z "$(CHROMIUM)" ] && [ "$$(id -u)" = 0 ]; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium; \
	fi
	CHROMIUM="$(CHROMIUM)" $(BIN)/pytest tests/browser
