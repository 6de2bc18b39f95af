"""The operations on variables, certificates, the config server and the state's key."""
