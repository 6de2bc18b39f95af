"""Turns the rows of a BOSH director's database into this director's values. `take_over.py` is the entry."""
