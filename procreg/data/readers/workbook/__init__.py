"""Workbook files. Calamine reads the cell values; each format's module reads the markup that calamine omits."""
