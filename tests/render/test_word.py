import shutil
import subprocess
import time

import docx
import pytest
from docx.oxml.ns import qn

from procreg.document.formatted import Paragraph, ParagraphStyle
from tests.render.listings import (
    ANOVA,
    ESTIMATES,
    METADATA,
    build_figure,
    build_listing,
    build_page,
    build_per_row_table,
    build_typical_listing,
    write_listing,
)
from tests.render.readers import extract_stored_texts


def write_and_open(listing, directory, **settings):
    write_listing(listing, directory, "docx", **settings)
    return docx.Document(directory / "report.docx")


def test_tables_have_named_styles_and_repeat_their_header_rows(tmp_path):
    document = write_and_open(build_listing(build_page(ANOVA, build_per_row_table(2, 10))), tmp_path)
    anova, spanned, *_ = document.tables
    assert anova.style.name == "Report Table"
    assert [bool(row._tr.xpath("w:trPr/w:tblHeader")) for row in anova.rows] == [True] * 2 + [False] * 4
    assert [cell.paragraphs[0].style.name for cell in anova.rows[2].cells[:2]] == ["Table Heading", "Table Number"]
    # python-docx repeats a merged cell at each position that it covers.
    assert [spanned.cell(1, column).text for column in (0, 10, 11)] == ["Obs", "DFBETAS", "DFBETAS"]
    assert [spanned.cell(2, column).text for column in (0, 10, 11)] == ["Obs", "x8", "x9"]
    used_style_ids = set(document.element.xpath("//w:pStyle/@w:val"))
    assert used_style_ids <= {style.style_id for style in document.styles}


def test_titles_headings_footer_and_figures(tmp_path):
    step = Paragraph("Step 1", ParagraphStyle.HEADING)
    listing = build_listing(build_page(step, ANOVA, build_figure(), by_line="g=1"))
    document = write_and_open(listing, tmp_path, paper="a4", orientation="landscape")
    (section,) = document.sections
    assert (round(section.page_width.mm), round(section.page_height.mm)) == (297, 210)
    assert [paragraph.text for paragraph in section.header.paragraphs] == ["Class study"]
    assert section.footer.paragraphs[0].text == "Simulated data"
    assert section.footer.paragraphs[1].text.startswith(METADATA.footer)
    assert [field.get(qn("w:instr")) for field in section.footer.part.element.iter(qn("w:fldSimple"))] == [
        "PAGE",
        "NUMPAGES",
    ]
    headings = [(paragraph.style.name, paragraph.text[:7]) for paragraph in document.paragraphs[:3]]
    assert headings == [("Heading 1", "g=1"), ("Heading 2", "The REG"), ("Heading 3", "Step 1")]
    (shape,) = document.inline_shapes
    assert shape._inline.docPr.get("descr") == "y against x"
    assert shape.height < section.page_height - section.top_margin - section.bottom_margin


def test_a_wide_table_is_split_into_panels_that_fit_the_page(tmp_path):
    table = build_per_row_table(2, 40)
    document = write_and_open(build_listing(build_page(table)), tmp_path)
    (section,) = document.sections
    last_rows = [[cell.text for cell in panel.rows[-1].cells] for panel in document.tables]
    assert all(row[:2] == ["2", "id2"] for row in last_rows)
    assert [*row[2:] for row in last_rows] == list(table.rows[-1][2:])
    text_width = section.page_width - section.left_margin - section.right_margin
    assert all(sum(column.width for column in panel.columns) <= text_width for panel in document.tables)


def test_the_same_bytes_at_another_time(tmp_path, monkeypatch):
    contents, now = [], time.time()
    for days in (0, 400):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86400)
        write_listing(build_typical_listing(), tmp_path, "docx")
        contents.append((tmp_path / "report.docx").read_bytes())
    assert contents[0] == contents[1]


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_libreoffice_numbers_the_pages_repeats_the_headers_and_wraps_no_number(tmp_path):
    table = build_per_row_table(70, 6)
    write_listing(build_listing(build_page(ESTIMATES, table)), tmp_path, "docx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "pdf", "report.docx"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    texts = extract_stored_texts(tmp_path / "report.pdf")
    assert len(texts) == 2
    for number, text in enumerate(texts, 1):
        assert all(expected in text for expected in ("Class study", "Obs Name x0", f"Page {number} of 2"))
    assert all(" ".join(row) in "\n".join(texts) for row in [*ESTIMATES.rows, *table.rows])
