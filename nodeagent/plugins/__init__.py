"""What every kind of plugin shares: sockets to dial and to serve, and the plugin registry."""
