"""Fit each model of a job to its data, and compute everything that its options ask for, as typed results."""
