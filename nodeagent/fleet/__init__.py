"""Many whole agents on simulated machines, as Nodes of a real cluster. See docs/fleet.md."""
