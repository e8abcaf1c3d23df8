"""--take-over: makes the pods that a stopped kubelet has left our own."""
