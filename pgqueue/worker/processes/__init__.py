"""Worker processes under a supervisor, which is what makes timeouts hard."""
