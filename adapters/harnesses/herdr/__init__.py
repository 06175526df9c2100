"""Herdr, a terminal multiplexer for agents: the way to every harness that has no adapter of its own."""
