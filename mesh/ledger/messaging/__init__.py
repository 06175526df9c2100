"""What agents do with messages: sending, reading and searching them, and rooms."""
