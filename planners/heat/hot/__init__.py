"""The HOT language: templates, environments, parameters and intrinsic functions."""
