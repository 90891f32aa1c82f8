"""The named calls of a durable function: steps, waits, children and undos."""
