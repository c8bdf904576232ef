"""What watches a hub: the audit log, metrics, traces and publishers."""
