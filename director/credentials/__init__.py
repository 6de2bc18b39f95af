"""Where the values of ((variables)) come from: flags, files, a vars store, or a generator."""
