"""Reads what a host says about tools by name, and carries it over to the names that they have behind the hub."""
