"""The `local` cloud: a VM is a folder and an agent process with a loopback address."""
