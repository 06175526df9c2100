"""The commands that connect agents."""
