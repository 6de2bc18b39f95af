"""The operations on all deployments at once: their status, and planning and deploying them all."""
