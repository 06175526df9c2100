"""What the operator sees of the mesh, and can do to a delivery."""
