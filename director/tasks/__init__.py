"""What surrounds a piece of work: its task, its logs, its progress and its lock."""
