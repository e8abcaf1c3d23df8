"""The kubelet's files and flags: merged, checked and explained."""
