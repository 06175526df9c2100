"""The commands that put parts of the project together."""
