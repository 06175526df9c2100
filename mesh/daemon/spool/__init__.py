"""What the daemon keeps on disk until the hub has it."""
