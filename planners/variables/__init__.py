"""Reads a manifest's `variables`, and decides which values to generate."""
