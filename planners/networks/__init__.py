"""Decides which instance gets which IP address."""
