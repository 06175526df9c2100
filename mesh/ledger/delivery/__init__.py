"""The life of a delivery, from its filing in an inbox to its end."""
