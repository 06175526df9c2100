"""What connects the mesh to other software: agent harnesses and chat services."""
