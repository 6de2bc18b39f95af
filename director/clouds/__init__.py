"""The cloud drivers, and the clients through which the director calls a cloud and its agents."""
