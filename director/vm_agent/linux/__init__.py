"""What the agent does on a VM that has a whole Linux system to itself, as a container VM has."""
