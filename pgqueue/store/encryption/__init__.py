"""Keeping jobs' data encrypted in the tables."""
