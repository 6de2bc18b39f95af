"""Turns a template's resources into a manifest, a cloud config and a release."""
