"""Files on their way to and from the hub, for tools and commands alike. All of it blocks."""
