"""Configuration, the clients of the local sockets and the agent-side commands. No Django: these must start fast."""
