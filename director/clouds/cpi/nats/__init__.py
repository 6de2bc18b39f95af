"""Messages to agents, over a nats-server that lets each one use its own subjects only."""
