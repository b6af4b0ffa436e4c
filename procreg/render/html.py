"""The HTML writer: a self-contained web page, or a fragment for a notebook."""

from base64 import b64encode

from procreg.document.formatted import Listing
from procreg.render.context import build_listing_context
from procreg.render.inputs import ReportInputs, get_graphic_pages
from procreg.render.png import RasterImage
from procreg.render.sections import build_sections
from procreg.render.templating import Templates
from procreg.render.toc import build_toc, should_expand_toc
lazy from procreg.render.figures import render_png


def render_html(inputs: ReportInputs) -> bytes:
    """Return report.html."""
    sections = build_sections(get_graphic_pages(inputs.listing), inputs.get_image, _to_data_url)
    html = inputs.render_template(
        "report.html",
        sections=sections,
        contents=build_toc(sections),
        unfold=should_expand_toc(sections),
    )
    return html.encode(errors="replace")


def render_notebook_html(listing: Listing) -> str:
    """Return `listing` as an HTML fragment whose styles do not affect the page around it."""
    sections = build_sections(get_graphic_pages(listing), render_png, _to_data_url)
    return Templates().render("notebook.html", listing=build_listing_context(listing), sections=sections)


def _to_data_url(image: RasterImage) -> str:
    return f"data:image/png;base64,{b64encode(image.png).decode()}"
