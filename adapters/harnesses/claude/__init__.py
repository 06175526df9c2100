"""Claude Code: a plugin whose hooks and monitor keep one listener beside each `claude` process."""
