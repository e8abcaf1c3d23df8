"""The cluster's side of CSI volumes."""
