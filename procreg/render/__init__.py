"""Writes a listing as reports, and result tables as data files. `writers` and `data_files` are the entry points."""
