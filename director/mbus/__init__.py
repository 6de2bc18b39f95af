"""The NATS connection and subjects that the director and the agent share."""
