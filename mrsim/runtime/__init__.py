"""What every backend shares: from a call of `mrsim.run` to its result."""
