"""Who is in the mesh: hosts, names, guests, contacts and blocks."""
