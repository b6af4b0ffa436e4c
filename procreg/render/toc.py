"""The table of contents."""

from collections.abc import Sequence
from functools import cache

from markupsafe import Markup, escape

from procreg.render.context import SectionContext, TocEntryContext

MAX_EXPANDED_ENTRIES = 60
MAX_OPEN_NESTED_SIBLINGS = 3  # in a longer table of contents, a nested list of no more entries is expanded


def build_toc(sections: Sequence[SectionContext]) -> list[TocEntryContext]:
    """Return the tree of the sections' outlines, with the labeled items as its leaves."""
    root = TocEntryContext("", "", [])
    ancestors = [root]
    for section in sections:
        shared_depth = len(section.page.outline) - len(section.opens)
        del ancestors[1 + shared_depth :]
        for _, label in section.opens:
            entry = TocEntryContext(label, section.anchor, [])
            ancestors[-1].children.append(entry)
            ancestors.append(entry)
        ancestors[-1].children.extend(
            TocEntryContext(item.label, item.anchor, []) for item in section.items if item.label
        )
    return root.children


def should_expand_toc(sections: Sequence[SectionContext]) -> bool:
    """Return whether the table of contents is short enough to show with every entry expanded."""
    entry_count = 0
    for section in sections:
        entry_count += len(section.opens) + sum(bool(item.label) for item in section.items)
        if entry_count > MAX_EXPANDED_ENTRIES:
            return False
    return True


def render_toc_items(entries: Sequence[TocEntryContext], is_expanded: bool) -> Markup:
    """Return the `<li>` elements of `entries`: the filter `toc_items`. A recursive template loop is far slower."""
    escape_label = cache(escape)  # every BY group repeats the same labels
    lines = []

    def append_items(siblings: Sequence[TocEntryContext], max_open_siblings: int) -> None:
        open_attribute = " open" if is_expanded or len(siblings) <= max_open_siblings else ""
        for label, anchor, children in siblings:
            link = f'<a href="#{anchor}">{escape_label(label)}</a>'
            if children:
                lines.append(f"<li><details{open_attribute}><summary>{link}</summary><ul>\n")
                append_items(children, MAX_OPEN_NESTED_SIBLINGS)
                lines.append("</ul></details></li>\n")
            else:
                lines.append(f"<li>{link}</li>\n")

    append_items(entries, max_open_siblings=1)
    return Markup("".join(lines))
