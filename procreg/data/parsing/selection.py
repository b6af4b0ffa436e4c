"""The keys that select the lines of a table: `start_after`, `end_before`, `skip_lines`, `comment` and the like."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl

from procreg.data.parsing.row_shapes import SPREADSHEET_ERROR, Row
from procreg.errors import DataError, SourceLocation
from procreg.job.file_source import FileSpec, LineRange
from procreg.log import format_count
from procreg.values.text import quote_cell

# Markers ignore separators and quotes, so that they also hold for the same table in another dialect or in a sheet.
GAP_CHARACTERS = ' \t,;|"\x1f\xa0\ufeff'
GAP = f"[{GAP_CHARACTERS}]"
SELECTION_KEYS = ("skip_lines", "start_after", "end_before", "comment", "skip_containing", "skip_repeated_header")
MAX_PATTERN_WORDS = 50
MAX_LISTED_RANGES = 20
LINE, TEXT = pl.col("line"), pl.col("text")
IS_FILLED = TEXT.str.contains(f"[^{GAP_CHARACTERS}]")


def split_words(text: str) -> list[str]:
    """Return the parts of `text` between its spaces, separators and quotes."""
    return [word for word in re.split(f"{GAP}+", text) if word]


def build_containing_pattern(text: str) -> str:
    """Return the polars pattern for a line that contains `text`, in any letter case."""
    return "(?i:" + f"{GAP}+".join(map(pl.escape_regex, split_words(text)[:MAX_PATTERN_WORDS])) + ")"


def build_skip_pattern(text: str) -> str:
    """Return the pattern for an item of `skip_containing`, where a gap at either end stands for the end of a word."""
    start, end = (
        f"(?:{anchor}|{GAP})" * (edge in GAP_CHARACTERS) for anchor, edge in (("^", text[0]), ("$", text[-1]))
    )
    return start + build_containing_pattern(text) + end


def build_marker_pattern(text: str) -> str:
    """Return the polars pattern for a line that starts with `text`, or for a blank line if `text` is empty."""
    if not (words := split_words(text)):
        return f"^{GAP}*$"
    ends_in_letter = len(words) <= MAX_PATTERN_WORDS and words[-1][-1].isascii() and words[-1][-1].isalpha()
    word_end = r"(?:$|[^\p{L}\n])" if ends_in_letter else ""  # Min is not the start of Minnesota
    return f"^{GAP}*{build_containing_pattern(text)}{word_end}"


def build_line_frame(line_numbers: Sequence[int], texts: Sequence[str] | pl.Series) -> pl.DataFrame:
    """Return the frame that LineSelector.select takes."""
    return pl.DataFrame({"line": line_numbers, "text": texts}, schema={"line": pl.Int64, "text": pl.String})


def compress_lines(lines: Sequence[int], min_length: int = 5) -> list[int | str]:
    """Return the ascending `lines` as items of `skip_lines`, with a range for each run of at least `min_length`."""
    items: list[int | str] = []
    start = 0
    for index, line in enumerate(lines):
        if index + 1 == len(lines) or lines[index + 1] != line + 1:
            run = lines[start : index + 1]
            items += [LineRange(run[0], line).to_item()] if len(run) >= min_length else run
            start = index + 1
    return items


class LineSelector:
    """Selects lines during one pass over a file or a sheet.

    Without `header_end`, the last line of the header, it keeps each line that could be the header or precede it.
    With it, it keeps the lines of data. `header` holds the names as the file has them, if it has a header.
    """

    def __init__(self, spec: FileSpec, file_name: str, header_end: int | None = None, header: Row = ()) -> None:
        self.spec, self.file_name, self.header_end = spec, file_name, header_end
        self.start_line: int | None = None if spec.start_after is not None else 0
        self.end_line: int | None = None
        self.has_data = False
        self.skipped_lines: list[int] = []
        self.dropped_counts = Counter[str]()  # by key
        self.patterns = {} if header_end is None else self._build_patterns(header)

    def _build_patterns(self, header: Row) -> dict[str, str]:
        """Return the pattern of the lines that each key drops."""
        spec, patterns = self.spec, {}
        if spec.comment:
            patterns["comment"] = f'^ *"?(?:{"|".join(map(pl.escape_regex, spec.comment))})'
        if spec.skip_repeated_header and header:
            is_complete = len(split_words(text := " ".join(header))) <= MAX_PATTERN_WORDS
            patterns["skip_repeated_header"] = f"^{GAP}*{build_containing_pattern(text)}" + f"{GAP}*$" * is_complete
        if spec.skip_containing:
            patterns["skip_containing"] = "|".join(map(build_skip_pattern, spec.skip_containing))
        return patterns

    @property
    def has_keys(self) -> bool:
        """Whether the job sets any of SELECTION_KEYS."""
        return any(getattr(self.spec, key) not in (None, (), False) for key in SELECTION_KEYS)

    def keeps_all(self, data: bytes, lines: range, is_last: bool) -> bool:
        """Return true if `select` would keep every line of `data`, by a test that is faster than `select`."""
        if self.start_line is None or self.end_line is not None or lines.start <= (self.header_end or 0):
            return False
        for skipped in self.spec.skip_lines:
            may_start = 0 < skipped.first < lines.stop
            if is_last or (may_start and (skipped.last < 0 or skipped.last >= lines.start)):
                return False
        patterns = list(self.patterns.values())
        if self.spec.end_before is not None and self.header_end is not None:
            if is_last or not self.has_data:
                return False
            patterns.append(build_marker_pattern(self.spec.end_before))
        if not patterns:
            return True
        text = pl.Series([data[:-1]]).cast(pl.String)
        return not any(text.str.contains(f"(?m){pattern}")[0] for pattern in patterns)

    def select(self, lines: pl.DataFrame, is_last: bool) -> pl.DataFrame:
        """Return the selected rows of `lines`, a frame of `build_line_frame` that follows the previous one."""
        last_line = None
        if is_last and self.spec.skip_lines:
            last_line = lines.select(LINE.filter(IS_FILLED).last().fill_null(LINE.first() - 1)).item() or 0
        is_skipped = self._match_skip_lines(lines["line"], last_line)
        if self.start_line is None:
            self.start_line = self._find_marker(lines, str(self.spec.start_after))
            if self.start_line is None:
                if is_last:
                    raise self._build_marker_error("start_after", str(self.spec.start_after), "")
                return lines.clear()
        self.skipped_lines += lines.filter(is_skipped)["line"].to_list()
        lines = lines.filter(~is_skipped, max(self.start_line, self.header_end or 0) < LINE)
        if self.header_end is None:
            return lines
        if self.spec.end_before is not None:
            lines = self._cut_at_end(lines, is_last)
        for key, pattern in self.patterns.items():
            is_dropped = lines["text"].str.contains(pattern)
            if key == "comment":
                is_dropped &= ~lines["text"].str.contains(f'^ *"?{SPREADSHEET_ERROR}')
            self.dropped_counts[key] += int(is_dropped.sum())
            lines = lines.filter(~is_dropped)
        return lines

    def _match_skip_lines(self, line_numbers: pl.Series, last_line: int | None) -> pl.Series:
        """`last_line` is the last line that is not blank, or None before the last chunk."""
        location = SourceLocation(self.file_name)
        is_skipped = pl.repeat(False, len(line_numbers), eager=True)
        single_lines = []
        for skipped in self.spec.skip_lines:
            first, last = skipped.first, skipped.last
            if last_line is None:
                if first < 0:
                    continue
                last = last if last > 0 else line_numbers[-1]
            else:
                if max(abs(first), abs(last)) > last_line:
                    line_count = format_count(last_line, "line")
                    raise DataError(location, f"`skip_lines` has {skipped.to_item()}, but there are only {line_count}.")
                first, last = (line if line > 0 else last_line + 1 + line for line in (first, last))
                from_end = first if skipped.first < 0 else last + 1 if skipped.last < 0 else None
                if from_end is not None and from_end < line_numbers[0]:
                    raise DataError(location, "`skip_lines` counts too far from the end. Count from the start.")
            if first == last:
                single_lines.append(first)
            else:
                is_skipped |= line_numbers.is_between(first, last)
        return is_skipped | line_numbers.is_in(single_lines) if single_lines else is_skipped

    def _cut_at_end(self, lines: pl.DataFrame, is_last: bool) -> pl.DataFrame:
        marker = str(self.spec.end_before)
        if self.end_line is None:
            candidates = lines
            if not self.has_data:
                is_data = IS_FILLED & ~TEXT.str.contains(self.patterns.get("comment", "$^."))
                first_data_line = lines.select(LINE.filter(is_data).first()).item()
                self.has_data = first_data_line is not None
                if not marker:  # blank lines between the header and the data do not end the table
                    candidates = lines.filter(first_data_line < LINE) if self.has_data else lines.clear()
            self.end_line = self._find_marker(candidates, marker)
        if self.end_line is not None:
            return lines.filter(self.end_line > LINE)
        if is_last and marker:
            raise self._build_marker_error("end_before", marker, " below the header")
        return lines

    def _find_marker(self, lines: pl.DataFrame, marker: str) -> int | None:
        line: int | None = lines.select(LINE.filter(TEXT.str.contains(build_marker_pattern(marker))).first()).item()
        return line

    def _build_marker_error(self, key: str, marker: str, scope: str) -> DataError:
        reason = f"no line{scope} starts with {quote_cell(marker)}, the value of `{key}`."
        return DataError(SourceLocation(self.file_name), f"{reason} Give the start of a line, or remove the key.")

    def build_notes(self, header_line: int, blank_count: int) -> Iterator[str]:
        """Yield the notes on the header and on blank rows."""
        name = self.file_name
        if header_line > (self.start_line or 0) + 1:
            above = format_count(header_line - 1, "line")
            yield f"{name}: the header is line {header_line}; {above} above it left out."
        if extra_count := (self.spec.header_rows or 1) - 1:
            yield f"{name}: `header_rows` left out {format_count(extra_count, 'line')} below the names."
        if blank_count:
            yield f"{name}: {format_count(blank_count, 'blank row')} left out."

    def build_exclusion_notes(self) -> Iterator[str]:
        """Yield a note for each key that has left out lines, after the pass."""
        name = self.file_name
        if self.start_line:
            yield f"{name}: `start_after` left out lines 1 to {self.start_line}."
        if self.skipped_lines:
            items = [str(item) for item in compress_lines(self.skipped_lines)]
            listed = ", ".join(items[:MAX_LISTED_RANGES]) + ", ..." * (len(items) > MAX_LISTED_RANGES)
            yield f"{name}: `skip_lines` left out line{'s' * (len(self.skipped_lines) > 1)} {listed}."
        for key in +self.dropped_counts:
            yield f"{name}: `{key}` left out {format_count(self.dropped_counts[key], 'line')} among the data."
        if self.end_line:
            yield f"{name}: `end_before` left out the lines from {self.end_line} on."
