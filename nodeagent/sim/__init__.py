"""A simulated runtime, host, network and clock."""
