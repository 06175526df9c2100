"""The database itself: transactions, the fast path for sends, wake-ups and snapshots. It holds no rule of the mesh."""
