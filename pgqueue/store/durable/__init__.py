"""What durable functions store: steps, waits, signals, children and undos."""
