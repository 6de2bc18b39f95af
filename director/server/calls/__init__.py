"""Serves the methods of `Director` to `director -e URL`, all through one route."""
