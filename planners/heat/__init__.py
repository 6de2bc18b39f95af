"""Translates Heat's HOT templates into a manifest, a cloud config and a release."""

from planners.heat.translation import Translation, translate

__all__ = ["Translation", "translate"]
