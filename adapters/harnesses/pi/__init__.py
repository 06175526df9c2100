"""Pi and OMP, which load the same extension."""
