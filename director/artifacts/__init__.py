"""Releases and stemcells as files: finding, checking, unpacking and building them."""
