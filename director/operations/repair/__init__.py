"""The operations that find and mend damage: cloud-check, resurrection, and deleting a VM."""
