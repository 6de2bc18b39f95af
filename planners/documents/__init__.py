"""YAML documents that remember where each value was written, with ops files and ((variables))."""

from planners.documents.interpolation import interpolate, references
from planners.documents.loader import load, read
from planners.documents.ops_files import apply_ops, parse_ops
from planners.documents.paths import find
from planners.documents.writer import dump, to_json

__all__ = ["apply_ops", "dump", "find", "interpolate", "load", "parse_ops", "read", "references", "to_json"]
