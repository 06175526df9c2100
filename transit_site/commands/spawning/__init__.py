"""The commands that start agents, stop them and show their windows."""
