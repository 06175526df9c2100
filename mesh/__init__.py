"""The mesh: its protocols, ledger, hub and daemon."""

__version__ = "0.1.0"
