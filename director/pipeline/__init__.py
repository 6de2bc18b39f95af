"""The one path of every change: read the inputs, plan, confirm, lock, reserve and apply."""
