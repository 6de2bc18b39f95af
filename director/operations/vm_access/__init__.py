"""The operations that reach into a VM: shells, forwarded ports and followed logs."""
