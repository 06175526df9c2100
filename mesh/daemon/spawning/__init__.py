"""Starts and stops agents on this host, for the hub, as far as the host's own settings allow."""
