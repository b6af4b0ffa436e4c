"""The PDF writer: print.html laid out by WeasyPrint, with long tables painted directly."""
