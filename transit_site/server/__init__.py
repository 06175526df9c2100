"""The hub's process: its address, first-run set-up, daphne and its children."""
