"""The agent loop. It is handed a tool client and knows no hub."""
