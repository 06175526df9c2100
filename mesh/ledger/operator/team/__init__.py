"""What the console shows of the team: its requests, who is stuck, and what happened in a span of time."""
