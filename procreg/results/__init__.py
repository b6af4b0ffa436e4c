"""Unrounded tables under their ODS names, and the checks on them."""
