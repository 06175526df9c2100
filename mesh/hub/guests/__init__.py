"""The routes for agents without a daemon."""
