"""OpenCode, as a fleet agent or as a guest."""
