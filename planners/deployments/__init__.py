"""Plans a whole deployment: from a manifest, from stored state, or its deletion."""
