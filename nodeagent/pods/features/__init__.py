"""Features that few pods use, and that not every runtime has. Each is a check and an extension."""
