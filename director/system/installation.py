"""Where this program is installed, for the processes that it starts with no import path of their own."""

from pathlib import Path

PACKAGES_FOLDER = Path(__file__).parents[2]
"""The folder that holds `director`, `models` and `planners`."""
