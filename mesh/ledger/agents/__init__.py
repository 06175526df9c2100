"""Who an agent is, how it is found, and what it may learn of others."""
