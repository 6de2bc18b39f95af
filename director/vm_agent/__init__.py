"""The agent that runs on a `local` VM. It is started often, so it imports little beyond the standard library."""
