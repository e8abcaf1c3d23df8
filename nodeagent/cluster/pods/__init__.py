"""The cluster's pods on this node: where they come from, what they are given and what is said of them."""
