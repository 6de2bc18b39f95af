"""Reads manifests and configs, and binds them to releases and stemcells."""
