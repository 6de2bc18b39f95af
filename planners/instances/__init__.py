"""Plans each instance: its addresses, what it runs, what differs, and its action."""
