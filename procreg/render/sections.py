"""Converts pages to the `sections` variable of the HTML and PDF templates, with an anchor for each block."""

from collections.abc import Callable, Sequence

from procreg.document.figure import Figure
from procreg.document.formatted import FormattedTable, Page, PageBlock
from procreg.render.context import (
    FigureContext,
    ImageContext,
    ItemContext,
    SectionContext,
    build_page_context,
    build_paragraph_context,
    build_table_context,
)
from procreg.render.png import RasterImage


def build_sections(
    pages: Sequence[Page], get_image: Callable[[Figure], RasterImage], get_url: Callable[[RasterImage], str]
) -> list[SectionContext]:
    """Return a section for each of `pages`."""

    def build_item(block: PageBlock, anchor: str) -> ItemContext:
        if isinstance(block, FormattedTable):
            return ItemContext("table", build_table_context(block), anchor, block.toc_label)
        if isinstance(block, Figure):
            image = get_image(block)
            description = FigureContext(block.title, block.alt_text)
            context = ImageContext(description, get_url(image), image.width, image.height)
            return ItemContext("figure", context, anchor, block.title)
        return ItemContext("paragraph", build_paragraph_context(block), anchor, "")

    sections = []
    previous_outline: tuple[str, ...] = ()
    for page_number, page in enumerate(pages, 1):
        anchor = f"p{page_number}"
        items = [build_item(block, f"{anchor}-{number}") for number, block in enumerate(page.blocks, 1)]
        new_entries = list_new_outline_entries(page.outline, previous_outline)
        sections.append(SectionContext(build_page_context(page), anchor, new_entries, items))
        previous_outline = page.outline
    return sections


def list_new_outline_entries(outline: tuple[str, ...], previous_outline: tuple[str, ...]) -> list[tuple[int, str]]:
    """Return the (level, label) pairs of `outline` from where it departs from `previous_outline`. Levels start at 1."""
    return [(level, label) for level, label in enumerate(outline, 1) if outline[:level] != previous_outline[:level]]
