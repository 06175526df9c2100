"""Every command, grouped as `transit --help` groups them."""
