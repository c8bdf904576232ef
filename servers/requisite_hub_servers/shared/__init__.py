"""What several built-in servers need."""
