"""Jobs that wait for other jobs: dependencies, sequences and workflows."""
