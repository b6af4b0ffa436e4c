"""Each table, declared once under its ODS name."""
