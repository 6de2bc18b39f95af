"""The most that an input may ask for. Each is far above real use, and each figure itself is allowed."""

MAX_FILE_BYTES = 32 * 1024 * 1024
MAX_NESTING = 100
MAX_INSTANCES = 100_000
MAX_NESTED_DEPTH = 5
MAX_NESTED_DEPLOYMENTS = 1_000
MAX_HEAT_RESOURCES = 1_000

# A document's size once its aliases, ops files and variables are expanded.
MAX_EXPANDED_VALUES = 2_000_000
MAX_EXPANDED_CHARACTERS = 64 * 1024 * 1024
