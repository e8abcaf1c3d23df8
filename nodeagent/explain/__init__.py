"""Says why the node, a pod or an image is as it is, from what the agent goes by. Pure: no I/O, no clock."""
