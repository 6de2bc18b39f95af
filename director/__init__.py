"""Does: applies plans to a cloud and its agents."""
