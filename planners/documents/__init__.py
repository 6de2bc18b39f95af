"""YAML documents that remember where each value was written, with ops files and ((variables))."""

from planners.documents.interpolation import Interpolated, interpolate, references
from planners.documents.loader import allow_duplicates, load, read, refuse_duplicates
from planners.documents.ops_files import PatchOperation, apply_ops, parse_ops
from planners.documents.paths import find
from planners.documents.text import read_text
from planners.documents.writer import dump, to_json

__all__ = [
    "Interpolated",
    "PatchOperation",
    "allow_duplicates",
    "apply_ops",
    "dump",
    "find",
    "interpolate",
    "load",
    "parse_ops",
    "read",
    "read_text",
    "references",
    "refuse_duplicates",
    "to_json",
]
