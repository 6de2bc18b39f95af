"""The agent of `local` and `container` VMs. It is started often, so it imports little beyond the standard library."""
