"""The fault suite on real containerd. docs/faults.md describes it."""
