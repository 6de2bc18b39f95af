"""The director's database: its tables, its migrations, and the mapping between rows and the values of `planners`."""
