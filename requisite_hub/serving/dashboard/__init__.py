"""The pages beside /mcp: the dashboard, the metrics and the health checks."""
