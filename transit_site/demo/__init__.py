"""`transit demo`: a small mesh in a throwaway folder, with scripted agents."""
