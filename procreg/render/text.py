"""The text writer: SAS's classic listing, centered, in monospace and without rules."""

from collections.abc import Iterable

from procreg.document.figure import Figure
from procreg.document.formatted import FormattedTable, Page, PageBlock
from procreg.render.inputs import SIGNOFF_HEADERS, ReportInputs, get_printed_pages
from procreg.render.monospace import MonospacePanel, build_monospace_metrics
from procreg.render.panels import split_into_panels
from procreg.render.text_metrics import pad_line, wrap_text

LINE_WIDTHS = {"portrait": 100, "landscape": 132}
WIDE_PADDING, NARROW_PADDING = 4, 2
SIGNOFF_LINE_LENGTHS = (26, 14, 28)
BLOCK_SEPARATOR = "\n\n\n"


def render_text(inputs: ReportInputs) -> bytes:
    """Return report.txt."""
    listing, metadata, width = inputs.listing, inputs.metadata, LINE_WIDTHS[inputs.spec.orientation]
    text = inputs.render_template(
        "report.txt",
        title=_center_lines(listing.title, width),
        footnote=_center_lines(listing.footnote, width),
        signoff_lines=_format_signoff(inputs.spec.signoff, width),
        footer=_center_lines((*metadata.provenance, metadata.footer), width),
        pages=[_format_page(page, width) for page in get_printed_pages(listing)],
    )
    return text.encode(errors="replace")


def _center_lines(texts: Iterable[str], width: int, fill: str = " ") -> str:
    return "\n".join(pad_line(line, width, f"{fill}^").rstrip() for text in texts for line in wrap_text(text, width))


def _format_signoff(roles: Iterable[str], width: int) -> str:
    fields = zip(SIGNOFF_HEADERS, SIGNOFF_LINE_LENGTHS, strict=True)
    blanks = "   ".join(f"{header} {'_' * length}" for header, length in fields)
    return BLOCK_SEPARATOR.join("\n".join([*wrap_text(role, width), "", blanks]) for role in roles)


def _format_page(page: Page, width: int) -> str:
    by_line = page.by_line and _center_lines([f" {page.by_line} "], width, "-")
    blocks = BLOCK_SEPARATOR.join(_format_block(block, width) for block in page.blocks)
    return "\n\n".join(filter(None, [by_line, _center_lines(page.heading, width), blocks]))


def _format_block(block: PageBlock, width: int) -> str:
    if isinstance(block, FormattedTable):
        return _format_table(block, width)
    if isinstance(block, Figure):
        return _center_lines([f"[Plot, shown in HTML, PDF and Word: {block.title}]"], width)
    if block.style.prefix:
        prefix = f"{block.style.prefix.upper()} "
        hanging_indent = "\n" + " " * len(prefix)
        return prefix + hanging_indent.join(wrap_text(block.text, width - len(prefix)))
    return _center_lines([block.text], width)


def _format_table(table: FormattedTable, width: int) -> str:
    # The padding is reduced before the table is wrapped or split.
    padding = WIDE_PADDING
    panels = split_into_panels(table, build_monospace_metrics(2 * width, padding))
    if len(panels) > 1 or sum(panels[0].widths) > width:
        padding = NARROW_PADDING
        panels = split_into_panels(table, build_monospace_metrics(width, padding))
    return BLOCK_SEPARATOR.join(_format_panel(MonospacePanel(panel, padding, "-"), width) for panel in panels)


def _format_panel(panel: MonospacePanel, width: int) -> str:
    text = "\n\n".join("\n".join(lines) for lines in (panel.title_lines, panel.header_lines, panel.rows) if lines)
    indent = " " * ((width - sum(panel.widths)) // 2)
    return "\n".join(line and indent + line for line in text.split("\n"))
