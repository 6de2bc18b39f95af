"""Reads a BOSH director's database and blobstore, live or from a backup. Nothing here writes to either."""
