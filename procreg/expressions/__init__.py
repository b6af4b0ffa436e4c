"""The SQL expressions of `derive`, `where` and `checks`."""
