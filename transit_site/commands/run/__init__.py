"""The commands that run a mesh."""
