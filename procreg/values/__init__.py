"""Parsing and formatting of text, numbers and dates, for readers and expressions alike."""
