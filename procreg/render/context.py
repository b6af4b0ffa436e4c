"""The objects that templates receive.

Every field name here is published in docs/templates.md, and none may be renamed. Templates never see the document's
own classes. Named tuples keep the conversion cheap, and templates may unpack them.
"""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import Literal, NamedTuple

from procreg.document.formatted import ColumnHeader, FormattedTable, Listing, Page, Paragraph


class StampContext(NamedTuple):
    """The `stamp` variable."""

    created: datetime
    about: tuple[str, ...]
    footer: str


class PageContext(NamedTuple):
    """The headings of one section."""

    outline: tuple[str, ...]
    by_line: str
    heading: tuple[str, ...]


class ListingContext(NamedTuple):
    """The `listing` variable."""

    name: str
    title: tuple[str, ...]
    footnote: tuple[str, ...]
    pages: Sequence[PageContext]


class HeadContext(NamedTuple):
    """A column header."""

    text: str
    span: str
    numeric: bool
    stub: bool


class TableContext(NamedTuple):
    """The block of an item whose kind is `table`."""

    name: str
    label: str
    title: tuple[str, ...]
    heads: tuple[HeadContext, ...]
    rows: Sequence[Sequence[str]]
    failing_rows: frozenset[int]


class ToneContext(NamedTuple):
    """The style of a paragraph."""

    value: str


class ParagraphContext(NamedTuple):
    """The block of an item whose kind is `paragraph`."""

    text: str
    tone: ToneContext


class FigureContext(NamedTuple):
    """The description of an image."""

    title: str
    alt: str


class ImageContext(NamedTuple):
    """The block of an item whose kind is `figure`. Its size is in CSS pixels."""

    figure: FigureContext
    url: str
    width: int
    height: int


class ItemContext(NamedTuple):
    """A block with its anchor. `label` is empty if the table of contents omits it."""

    kind: Literal["table", "paragraph", "figure"]
    block: TableContext | ParagraphContext | ImageContext
    anchor: str
    label: str


class SectionContext(NamedTuple):
    """An element of `sections`. `opens` holds the outline's (level, label) pairs that the previous section lacks."""

    page: PageContext
    anchor: str
    opens: Sequence[tuple[int, str]]
    items: Sequence[ItemContext]


class TocEntryContext(NamedTuple):
    """A node of `contents`."""

    label: str
    anchor: str
    children: list[TocEntryContext]


def build_listing_context(listing: Listing) -> ListingContext:
    """Convert `listing`, without its blocks."""
    pages = [build_page_context(page) for page in listing.pages]
    return ListingContext(listing.name, listing.title, listing.footnote, pages)


def build_page_context(page: Page) -> PageContext:
    """Convert the headings of `page`."""
    return PageContext(page.outline, page.by_line, page.heading)


def build_table_context(table: FormattedTable) -> TableContext:
    """Convert `table`. Its rows are shared, not copied."""
    heads = _build_head_contexts(table.headers)
    return TableContext(table.name, table.toc_label, table.title, heads, table.rows, table.failing_rows)


def build_paragraph_context(paragraph: Paragraph) -> ParagraphContext:
    """Convert `paragraph`."""
    return ParagraphContext(paragraph.text, ToneContext(paragraph.style.value))


@lru_cache(maxsize=256)  # every BY group repeats the same headers
def _build_head_contexts(headers: tuple[ColumnHeader, ...]) -> tuple[HeadContext, ...]:
    return tuple(HeadContext(header.text, header.span, header.is_numeric, header.is_stub) for header in headers)
