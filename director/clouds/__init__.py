"""Where VMs and disks come from."""
