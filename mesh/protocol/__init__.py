"""What hub, daemon and clients agree on. Pure: no Django and no I/O; time comes in as an argument."""
