"""The warnings of a run and its counts of excluded rows, which open the report."""

from collections.abc import Sequence

from procreg.document.formatted import ParagraphStyle
from procreg.document.table import Document, Notes, Section
from procreg.log import LogLevel, LogRecord

MAX_LISTED_RECORDS = 25


def build_warning_document(records: Sequence[LogRecord]) -> Document:
    """Return one section for all BY groups, or an empty document if there is nothing to report."""
    warnings = _limit_messages([record.message for record in records if record.level is LogLevel.WARNING])
    notes = [record for record in records if record.level is LogLevel.NOTE and record.code == "rows_excluded"]
    exclusions = _limit_messages([record.message for record in notes])
    if not (warnings or exclusions):
        return Document([])
    items = Notes(lambda _: warnings, ParagraphStyle.WARNING), Notes(lambda _: exclusions, ParagraphStyle.NOTE)
    return Document([Section(("Warnings" if warnings else "Rows Left Out",), (), items)])


def _limit_messages(messages: list[str]) -> list[str]:
    if len(messages) <= MAX_LISTED_RECORDS:
        return messages
    return [*messages[:MAX_LISTED_RECORDS], f"The log has {len(messages) - MAX_LISTED_RECORDS:,} more of these."]
