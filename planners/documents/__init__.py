"""YAML documents that remember where each value was written, with ops files and ((variables))."""
