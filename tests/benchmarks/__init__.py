"""What `make bench` measures, and docs/performance.md reports."""
