"""Plumbing that hub and daemon share: consumers, local sockets, group commit and process locks."""
