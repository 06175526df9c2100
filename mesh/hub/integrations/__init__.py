"""The hub's standing work for integrations: listening to services, and posting replies."""
