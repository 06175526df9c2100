"""The agents of this host, their names, and which of them is calling."""
