"""The hub's HTTP routes, apart from the console."""
