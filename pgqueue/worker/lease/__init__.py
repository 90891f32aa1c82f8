"""A worker's lease, and its judgement of whether other workers' leases have ended."""
