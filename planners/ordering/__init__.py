"""What waits for what: between units, and then between the steps of the task graph."""
