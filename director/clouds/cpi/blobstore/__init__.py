"""Blobs to and from the agents on a CPI's VMs, over HTTPS."""
