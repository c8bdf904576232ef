"""What every layer shares: the tool shape, the call context, steps, events and errors."""
