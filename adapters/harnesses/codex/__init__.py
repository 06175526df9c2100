"""Codex: a listener that Codex runs as a second MCP server, and that pushes through `codex queue`."""
