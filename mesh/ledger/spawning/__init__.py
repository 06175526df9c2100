"""Starting and stopping agents, as far as the hub takes part. Whether to do it is for the host to decide."""
