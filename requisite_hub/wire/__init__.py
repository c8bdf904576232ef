"""JSON-RPC messages, their framing, and the words of the two protocol eras."""
