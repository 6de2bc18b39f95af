"""Carries messages to agents, over a nats-server that lets each agent use only its own subjects."""
