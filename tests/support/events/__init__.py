"""Provokes each event that a lab can, under the kubelet or nodeagent. See docs/events.md."""
