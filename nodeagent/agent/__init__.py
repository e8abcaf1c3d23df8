"""The agent as a whole: its parts wired together, and the process that runs them."""
