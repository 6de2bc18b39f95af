"""Applies a plan: runs its graph, and stores the intent before each call to the cloud and the result after it."""
