"""Measures, wraps and pads text."""

import re
import unicodedata
from collections.abc import Callable

MeasureText = Callable[[str], float]

LEFT_TO_RIGHT_MARK = "\u200e"
REPLACEMENT_CHARACTER = "\ufffd"
# Control characters, bidirectional overrides that would reverse the rest of a line, surrogates and noncharacters.
UNPRINTABLE_PATTERN = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def is_printable_ascii(text: str) -> bool:
    """Return whether `text` is one line in which each character fills one column."""
    return text.isascii() and text.isprintable()


def count_columns(text: str) -> int:
    """Return the width of `text` in a monospace font."""
    return len(text) if text.isascii() else sum(map(_count_character_columns, text))


def sanitize_text(text: str) -> str:
    """Normalize line breaks and tabs, and replace the characters that no format can print."""
    normalized = text.replace("\r\n", "\n").replace("\r", "\n").replace("\t", " ")
    return UNPRINTABLE_PATTERN.sub(REPLACEMENT_CHARACTER, normalized)


def wrap_text(text: str, max_width: float, measure: MeasureText = count_columns) -> list[str]:
    """Break `text` at spaces into lines within `max_width`. A word is split only if it is longer than a line."""
    return [*_wrap_line(line, max_width, measure) for line in sanitize_text(text).split("\n")]


def pad_line(line: str, width: int, alignment: str) -> str:
    """Pad `line` to `width` columns. `alignment` is the fill and alignment of a format spec, such as `>` or `-^`."""
    # Without the marks, the numbers that follow Hebrew or Arabic would be displayed in reverse order.
    if not line.isascii() and any(unicodedata.bidirectional(character) in ("R", "AL", "AN") for character in line):
        line = f"{LEFT_TO_RIGHT_MARK}{line}{LEFT_TO_RIGHT_MARK}"
    character_count = width + len(line) - count_columns(line)
    return format(line, f"{alignment}{max(1, character_count)}")


def _count_character_columns(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):  # combining marks and format characters
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def _wrap_line(text: str, max_width: float, measure: MeasureText) -> list[str]:
    if measure(text) <= max_width:
        return [text]
    lines, start = [], 0
    while start < len(text):
        end, width = start + 1, measure(text[start])
        while end < len(text) and (width := width + measure(text[end])) <= max_width:
            end += 1
        if end < len(text) and (space_index := text.rfind(" ", start + 1, end + 1)) > 0:
            end = space_index
        lines.append(text[start:end].rstrip())
        start = end
        while text.startswith(" ", start):
            start += 1
    return lines
