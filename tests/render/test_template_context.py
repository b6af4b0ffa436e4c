"""A custom template can use every variable, filter, block and macro that the docs publish."""

import json

import pdfplumber
import pytest

from procreg.document.formatted import Paragraph, ParagraphStyle
from tests.render.listings import COUNTS, ESTIMATES, METADATA, build_figure, build_listing, build_page, write_listing

NOTE = Paragraph("R&D", ParagraphStyle.NOTE)
LISTING = build_listing(build_page(ESTIMATES, NOTE, build_figure(), by_line="g=1"), build_page(COUNTS, by_line="g=2"))
TABLE, PARAGRAPH, IMAGE = (f"sections[0].items[{index}].block" for index in range(3))
MACROS = '{% import "blocks.html" as blocks %}'

COMMON_VARIABLES = {
    "listing.name": "class",
    "listing.title": ["Class study"],
    "listing.footnote": ["Simulated data"],
    "listing.pages | map(attribute='by_line') | list": ["g=1", "g=2"],
    "stamp.created.isoformat()": "2026-03-04T05:06:07+00:00",
    "signoff": ["Author"],
    "stamp.about": list(METADATA.provenance),
    "stamp.footer": "procreg 1.0, job 0123abcd, data 4567ef01",
}
HTML_VARIABLES = {
    "unfold": True,
    "contents | map(attribute='label') | list": ["g=1", "g=2"],
    "(contents | toc_items(unfold)).count('<li>')": 9,
    f"{TABLE}.failing_rows | list": [],
    "contents[1].anchor": "p2",
    "contents[0].children[0].children[0].children[1].anchor": "p1-3",
    "sections[1].anchor": "p2",
    "sections[0].page.by_line": "g=1",
    "sections[0].page.heading": ["The REG Procedure", "Model: MODEL1", "Dependent Variable: y"],
    "sections[0].page.outline": ["g=1", "MODEL1", "y"],
    "sections[0].items | map(attribute='kind') | list": ["table", "paragraph", "figure"],
    "sections[0].items | map(attribute='anchor') | list": ["p1-1", "p1-2", "p1-3"],
    "sections[0].items | map(attribute='label') | list": ["Parameter Estimates", "", "Fit Plot for y"],
    f"{TABLE}.name": "ParameterEstimates",
    f"{TABLE}.label": "Parameter Estimates",
    f"{TABLE}.title": ["Parameter Estimates"],
    f"{TABLE}.heads[0].text": "Variable",
    f"{TABLE}.heads[-1].span": "95% Confidence Limits",
    f"[{TABLE}.heads[0].numeric, {TABLE}.heads[1].numeric]": [False, True],
    f"[{TABLE}.heads[0].stub, {TABLE}.heads[1].stub]": [True, False],
    f"{TABLE}.rows[1][2]": "3.89903",
    f"({TABLE} | head_rows | striptags)[:28]": "Parameter Estimates Variable",
    f"({TABLE} | body_rows).count('<tr>')": 2,
    f"{PARAGRAPH}.text": "R&D",
    f"{PARAGRAPH}.tone.value": "note",
    f"{IMAGE}.url[:22]": "data:image/png;base64,",
    f"[{IMAGE}.width, {IMAGE}.height]": [640, 480],
    f"{IMAGE}.figure.title": "Fit Plot for y",
    f"{IMAGE}.figure.alt": "y against x",
    f"blocks.table({TABLE}).startswith('<table data-name=\"ParameterEstimates\"')": True,
    f"blocks.paragraph({PARAGRAPH}) | striptags": "Note: R&D",
    f"blocks.figure({IMAGE}).startswith('<img alt=\"y against x\"')": True,
    "blocks.heading(sections[0].page) | striptags": "g=1 The REG Procedure Model: MODEL1 Dependent Variable: y",
}
TEXT_VARIABLES = {
    "title | trim": "Class study",
    "footnote | trim": "Simulated data",
    "footer.endswith(stamp.footer)": True,
    "pages | length": 2,
    "signoff_lines.split()[:2]": ["Author", "Name"],
    "'3.89903' in pages[0]": True,
}
PDF_VARIABLES = {
    "unfold": True,
    "[paper.width, paper.height, paper.margin]": [612, 792, 36],
    "'p1' in continued_anchors": True,
    "'p1-2' in attached_anchors": True,
    "paper.top > paper.margin < paper.bottom": True,
    "paper.title.lines": ["Class study"],
    "paper.footnote.lines": ["Simulated data"],
    "paper.footer.lines == [stamp.footer]": True,
    "[paper.title.size, paper.title.cut]": [11, False],
    "sections[0][0].page.by_line": "g=1",
    "sections[0][1]": "g=1, MODEL1, y",
    "sections[0][2] | map(attribute=1) | list": ["table", "paragraph", "figure"],
    "sections[0][2][0][2][0].grid.rows[1][2]": "3.89903",
    "sections[0][2][0][2][0].widths | length": 8,
}


def render_with_templates(tmp_path, report_format, sources):
    """Return the text of the report that the templates in `sources` produce."""
    directory = tmp_path / "templates"
    directory.mkdir()
    for name, source in sources.items():
        (directory / name).write_text(source)
    write_listing(LISTING, tmp_path, report_format, templates=directory, signoff=("Author",))
    (report_path,) = tmp_path.glob("report.*")
    if report_format != "pdf":
        return report_path.read_text("utf-8")
    with pdfplumber.open(report_path) as pdf:
        return "".join(character["text"] for character in pdf.chars)


@pytest.mark.parametrize(
    ("report_format", "template", "variables"),
    [
        ("html", "report.html", HTML_VARIABLES),
        ("text", "report.txt", TEXT_VARIABLES),
        ("pdf", "print.html", PDF_VARIABLES),
    ],
)
def test_documented_variables_have_their_values(tmp_path, report_format, template, variables):
    expected = COMMON_VARIABLES | variables
    source = MACROS + "{{ [" + ", ".join(expected) + "] | tojson }}"
    if report_format == "pdf":
        source = f'<pre style="font-size: 1pt">{source}</pre>'
    actual = json.loads(render_with_templates(tmp_path, report_format, {template: source}))
    assert dict(zip(expected, actual, strict=True)) == expected


@pytest.mark.parametrize(("report_format", "template"), [("html", "report.html"), ("pdf", "print.html")])
def test_header_block_and_macros_can_be_replaced(tmp_path, report_format, template):
    macros = {"table": "name", "paragraph": "text", "figure": "figure.alt", "heading": "by_line"}
    sources = {
        template: f'{{% extends "procreg/{template}" %}}'
        + "{% block header %}Year {{ stamp.created.year }}{% endblock %}",
        "blocks.html": "".join(
            f"{{% macro {macro}(block, widths=none) %}}[{{{{ block.{field} | safe }}}}]{{% endmacro %}}"
            for macro, field in macros.items()
        ),
    }
    text = render_with_templates(tmp_path, report_format, sources)
    for expected in ("Year 2026", "[g=1]", "[ParameterEstimates]", "[R&D]", "[y against x]"):
        assert expected in text
