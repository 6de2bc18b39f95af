"""Reads interpolated manifests and configs into the typed values of `planners.domain.desired`."""
