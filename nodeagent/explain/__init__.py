"""Says why a pod or an image is as it is, from what the agent decides with. Pure: no I/O, no clock."""
