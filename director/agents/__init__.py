"""How the director talks to the agent on a VM."""
