"""Each figure, declared as layers of numbers."""
