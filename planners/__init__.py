"""Decides: values in, a plan out."""
