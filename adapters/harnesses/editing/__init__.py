"""Changes one value in a user's file, and leaves every other byte as it is."""
