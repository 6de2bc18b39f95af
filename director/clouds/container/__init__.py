"""The `container` cloud: a VM is a runc container with its own users, root filesystem and network."""
