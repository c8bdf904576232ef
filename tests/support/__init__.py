"""Servers, hosts and other parts that many tests share."""
