"""The commands that need no ledger."""
