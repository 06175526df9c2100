"""The two local sockets: one for adapters, one for tool calls."""
