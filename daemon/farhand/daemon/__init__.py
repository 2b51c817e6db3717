"""The daemon: one per user, holding the connections, the locks and the policy."""
