"""What the Python adapters build on: the link to the daemon, and the relay from it into a session."""
