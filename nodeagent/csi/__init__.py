"""The volume manager for CSI. `on_demand` is its front, and loads the rest when a node first needs it."""
