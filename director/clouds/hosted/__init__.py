"""What the `local` and `container` clouds share: VMs and disks that are folders and processes of this host."""
