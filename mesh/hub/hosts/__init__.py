"""The hub's end of each host's link."""
