import pdfplumber
import pytest

from procreg.errors import JobError
from procreg.job.report import ReportSpec
from procreg.render import fonts
from procreg.render.templating import hash_templates, list_template_overrides, read_builtin_sources
from procreg.render.writers import validate_report_spec
from tests.render.listings import (
    ANOVA,
    build_listing,
    build_page,
    build_per_row_table,
    build_typical_listing,
    write_listing,
)

SMALL = build_listing(build_page(ANOVA))


def write_templates(tmp_path, files, name="templates"):
    directory = tmp_path / name
    directory.mkdir()
    for file, text in files.items():
        (directory / file).write_bytes(text if isinstance(text, bytes) else text.encode())
    return directory


def test_copies_of_all_the_templates_change_nothing(tmp_path):
    builtin, copied = write_templates(tmp_path, {}, "builtin"), write_templates(tmp_path, {}, "copied")
    listing = build_listing(*build_typical_listing().pages, build_page(build_per_row_table(50, 8)))
    write_listing(listing, builtin, "html", "pdf", "text")
    write_listing(listing, copied, "html", "pdf", "text", templates=write_templates(tmp_path, read_builtin_sources()))
    for path in builtin.iterdir():
        assert path.read_bytes() == (copied / path.name).read_bytes(), path.name


def test_a_template_can_extend_the_one_it_replaces(tmp_path):
    files = {
        "report.html": '{% extends "procreg/report.html" %}{% block header %}{% include "lab.html" %}{% endblock %}',
        "lab.html": "<b>Lab of {{ listing.title[0] }}</b>",
        "custom.css": ".procreg th { color: maroon }",
    }
    write_listing(
        build_listing(build_page(ANOVA), title=("R&D",)), tmp_path, "html", templates=write_templates(tmp_path, files)
    )
    html = (tmp_path / "report.html").read_text("utf-8")
    assert all(text in html for text in ("<b>Lab of R&amp;D</b>", "color: maroon", "7193.24912"))


def test_the_hash_follows_the_text_and_not_the_directory(tmp_path):
    texts = {"a": "p {}\n", "b": "p {}\r\n", "c": "h1 {}\n"}
    reports = [
        ReportSpec(templates=write_templates(tmp_path, {"custom.css": text, "x.png": ""}, n))
        for n, text in texts.items()
    ]
    a, b, c = map(hash_templates, reports)
    assert a == b
    assert len({a, c, hash_templates(ReportSpec())}) == 3
    assert list_template_overrides(reports[0]) == [tmp_path / "a" / "custom.css"]
    assert list_template_overrides(ReportSpec()) == []


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no file in report.templates has the name of a template. Choose from: blocks.html"),
        ({"reports.html": ""}, "Did you mean 'report.html'"),
        ({"report.html": "one\n{% if %}"}, r"report\.html, line 2: .*Expected an expression"),
        ({"custom.css": "\n\n{{ 1 | nothing }}"}, r"custom\.css, line 3: .*No filter named 'nothing'"),
        ({"report.txt": b"\xb5"}, r"report\.txt: the template is not UTF-8"),
    ],
)
def test_bad_templates_are_found_before_the_run(tmp_path, files, message):
    with pytest.raises(JobError, match=message):
        validate_report_spec(ReportSpec(formats=("html",), templates=write_templates(tmp_path, files)))


def test_a_missing_directory_is_named(tmp_path):
    with pytest.raises(JobError, match=r"nowhere: report\.templates is not a directory"):
        validate_report_spec(ReportSpec(templates=tmp_path / "nowhere"))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{ titel }}", "'titel' is undefined"),
        ("{{ 1 / 0 }}", "ZeroDivisionError"),
        ("{{ listing.__class__.__name__ }}", "SecurityError"),
        ('{% include "../secret.txt" %}', "TemplateNotFound"),
    ],
)
def test_a_template_that_fails_is_named_with_its_line(tmp_path, source, message):
    (tmp_path / "secret.txt").write_text("secret")
    with pytest.raises(JobError, match=rf"listing\.html, line 2: .*{message}"):
        write_listing(SMALL, tmp_path, "html", templates=write_templates(tmp_path, {"listing.html": f"\n{source}"}))


def test_the_pdf_loads_and_attaches_no_file(tmp_path):
    style = tmp_path / "style.css"
    style.write_text('body::before { content: "loaded" }')
    links = f'<link rel="stylesheet" href="{style.as_uri()}"><link rel="attachment" href="data:,text"><img src="a.png">'
    source = f'{{% extends "procreg/print.html" %}}{{% block header %}}{links}{{% endblock %}}'
    log = write_listing(SMALL, tmp_path, "pdf", templates=write_templates(tmp_path, {"print.html": source}))
    with pdfplumber.open(tmp_path / "report.pdf") as pdf:
        assert "loaded" not in pdf.pages[0].extract_text()
        assert "EmbeddedFiles" not in pdf.doc.catalog.get("Names", {})
    assert all(any(name in line for line in log.warnings) for name in ("style.css", "a.png"))


def test_a_font_of_the_users_choice_gets_all_the_characters(tmp_path, monkeypatch):
    installed = fonts.get_font_path("STIXGeneral.ttf").parent
    config = tmp_path / "fonts.conf"
    config.write_text(f"<fontconfig><dir>{installed}</dir><cachedir>{tmp_path}</cachedir></fontconfig>")
    monkeypatch.setenv("FONTCONFIG_FILE", str(config))
    assert fonts.find_missing_characters("⫅", [fonts.SANS])
    templates = write_templates(tmp_path, {"custom.css": "header { font-family: STIXGeneral }"})
    write_listing(build_listing(build_page(ANOVA), title=("⫅",)), tmp_path, "pdf", templates=templates)
    with pdfplumber.open(tmp_path / "report.pdf") as pdf:
        assert "STIXGeneral" in next(
            character["fontname"] for character in pdf.pages[0].chars if character["text"] == "⫅"
        )
