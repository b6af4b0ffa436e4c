"""Detection of rows that are totals or other statistics of other rows, by arithmetic."""
