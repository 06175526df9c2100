"""The running hub: its writer, wake-ups, host connections, HTTP endpoints and background tasks."""
