"""What the built-in servers are made of."""
