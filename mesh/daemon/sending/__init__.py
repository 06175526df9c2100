"""A send on its way from a local agent to the hub."""
