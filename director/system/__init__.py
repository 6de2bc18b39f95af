"""Files, digests, TLS, addresses and JSON, as both the director and the agent need them."""
