.PHONY: test-browser screenshots console-picture

CHROMIUM ?= $(shell command -v chromium || command -v chromium-browser || command -v google-chrome)

test-browser: $(READY)-browser  ## The console in the system's Chromium; CHROMIUM=PATH names another
	@if [ -z "$(CHROMIUM)" ] && [ "$$(id -u)" = 0 ]; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium; \
	fi
	CHROMIUM="$(CHROMIUM)" $(BIN)/pytest tests/browser --warm -n 2 --dist loadfile

screenshots: $(READY)-browser  ## Every page of the console, into build/screenshots; ONLY=REGEX picks files by name
	CHROMIUM="$(CHROMIUM)" $(BIN)/python -m tests.browser.screenshots --only='$(ONLY)'

console-picture: $(READY)-browser  ## The README's picture
	CHROMIUM="$(CHROMIUM)" $(BIN)/python -m tests.browser.screenshots --picture docs/images/console.png
