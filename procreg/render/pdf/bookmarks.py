"""Writes the PDF's bookmarks (ISO 32000-1, 12.3.3). WeasyPrint's own writer takes time quadratic in the page count."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

lazy import pydyf

from procreg.render.pdf.table_painter import POINTS_PER_PIXEL


def extract_bookmarks(document: Any) -> list[Any]:
    """Remove the bookmarks from WeasyPrint's `document`, and return their tree."""
    tree: list[Any] = document.make_bookmark_tree(POINTS_PER_PIXEL, transform_pages=True)
    for page in document.pages:
        page.bookmarks = []
    return tree


def add_bookmarks(pdf: Any, tree: Sequence[Any]) -> None:
    """Add `tree` to the `pydyf.PDF`."""
    if tree:
        pdf.add_object(root := pydyf.Dictionary())
        root["Count"] = _add_children(pdf, root, tree, pdf.page_references)
        pdf.catalog["Outlines"] = root.reference


def _add_children(pdf: Any, parent: Any, nodes: Sequence[Any], page_references: Sequence[bytes]) -> int:
    """Add `nodes` under `parent`, and return how many of its descendants are visible when it is open."""
    items, visible_count = [], len(nodes)
    for label, (page_index, x, y), children, state in nodes:
        destination = b"[%b /XYZ %.2f %.2f 0]" % (page_references[page_index], x, y)
        item = pydyf.Dictionary({"Title": pydyf.String(label), "Parent": parent.reference, "Dest": destination})
        pdf.add_object(item)
        items.append(item)
        if children:
            descendant_count = _add_children(pdf, item, children, page_references)
            item["Count"] = descendant_count if state == "open" else -descendant_count
            visible_count += max(item["Count"], 0)
    for item, next_item in pairwise(items):
        item["Next"], next_item["Prev"] = next_item.reference, item.reference
    parent["First"], parent["Last"] = items[0].reference, items[-1].reference
    return visible_count
