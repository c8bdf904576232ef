"""What stands between a caller and the namespace."""
