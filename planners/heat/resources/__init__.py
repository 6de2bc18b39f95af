"""What each of Heat's resource types stands for, and which attributes it has."""
