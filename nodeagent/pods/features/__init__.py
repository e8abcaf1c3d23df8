"""Features that few pods use, and that not every runtime has."""
