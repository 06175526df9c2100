"""A delivery on its way into a local session."""
