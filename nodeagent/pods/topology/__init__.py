"""The CPU, memory and topology managers as a pod hook. It is loaded only where one of them has work."""
