"""Translates the PROC REG steps of a SAS program into job files."""

from procreg.sas.importer import ImportResult, import_program

__all__ = ["ImportResult", "import_program"]
