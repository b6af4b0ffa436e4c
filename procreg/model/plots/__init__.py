"""The numbers that each plot shows."""
