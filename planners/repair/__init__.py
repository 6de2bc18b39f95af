"""Decides what to do about interrupted runs, the problems that a scan finds, and dead VMs."""
