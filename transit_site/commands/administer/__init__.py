"""The commands that administer the hub."""
