"""Numbers what DNS names refer to, and forms the names and the records."""
