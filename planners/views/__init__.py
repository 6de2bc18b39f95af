"""One plan, shown to people and to programs. Views only render: they decide nothing."""
