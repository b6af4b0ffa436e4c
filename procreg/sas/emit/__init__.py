"""Translated steps to job files: `derive` and `where` where those suffice, else `query` and `steps`."""
