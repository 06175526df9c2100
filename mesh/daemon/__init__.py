"""A host's daemon: its spool, its link to the hub, its sessions and the sockets that they use. It has no ledger."""
