"""`transit demo`: a small mesh in a throwaway folder, with two scripted agents."""
