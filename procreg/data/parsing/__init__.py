"""What the readers share: locating the table, converting its cells and detecting total rows."""
