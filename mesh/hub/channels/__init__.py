"""The hub's side of chat services and webhooks."""
