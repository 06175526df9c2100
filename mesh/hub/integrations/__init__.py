"""The hub's standing work for integrations: listening to services, and sending replies out."""
