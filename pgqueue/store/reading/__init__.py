"""Finding, counting and reading jobs."""
