"""The parts of the daemon's link to the hub: one connection, and the watch on its progress."""
