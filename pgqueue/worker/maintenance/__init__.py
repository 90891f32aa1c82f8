"""The chores that a worker does in the background."""
