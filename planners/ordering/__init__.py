"""Decides what waits for what: first between units, and then between the steps of the task graph."""
