"""Which instance gets which address."""
