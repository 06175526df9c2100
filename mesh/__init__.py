"""The mesh: its protocols, ledger, hub and daemon."""

__version__ = "0.2.0"
