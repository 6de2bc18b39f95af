"""Remembers: tables, migrations, and the mapping between rows and the values of `planners`."""
