"""The blobstore, which carries blobs to and from the agents on a CPI's VMs over HTTPS."""
