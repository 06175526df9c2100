"""How news of a change in the ledger reaches whoever waits for it."""
