import shutil
import subprocess

import pytest

from procreg.document.formatted import COMPARISON_TABLE_NAME, ColumnHeader, FormattedTable, Paragraph, ParagraphStyle
from procreg.errors import JobError
from tests.render.listings import ANOVA, build_listing, build_page, write_listing
from tests.render.readers import extract_stored_texts

requires_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
DOCUMENT = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{comparison}\end{document}"


def build_comparison(names, model_names=("first", "second")):
    headers = (ColumnHeader("Variable", is_stub=True), *(ColumnHeader(name, is_numeric=True) for name in model_names))
    rows = []
    for index, name in enumerate(names):
        rows.append((name, *(f"-{index}.{model:03}**" for model in range(len(model_names)))))
        rows.append(("", *["(1.5E-7)"] * len(model_names)))
    rows.append(("R²", *["0.7705"] * len(model_names)))
    return FormattedTable(COMPARISON_TABLE_NAME, "", ("Coefficients",), headers, rows, summary_row_count=1)


def compile_comparison(listing, directory):
    """Return the text of each page."""
    write_listing(listing, directory, "latex")
    (directory / "paper.tex").write_text(DOCUMENT)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout
    assert "Overfull" not in process.stdout
    assert "too large" not in process.stdout
    return extract_stored_texts(directory / "paper.pdf")


def test_the_comparison_is_a_booktabs_table_with_its_notes(tmp_path):
    note = Paragraph("** p < 0.05", ParagraphStyle.NOTE)
    write_listing(build_listing(build_page(ANOVA, build_comparison(["x_1"]), note, ANOVA)), tmp_path, "latex")
    assert r"""
\caption{Class study: Coefficients}
\smallskip\small
\begin{tabular}{lcc}
\toprule
Variable & first & second \\
\midrule
x\_1 & $-0.000$\rlap{$^{**}$} & $-0.001$\rlap{$^{**}$} \\
 & $(1.5\mathrm{E}{-7})$ & $(1.5\mathrm{E}{-7})$ \\
\midrule
R$^2$ & $0.7705$ & $0.7705$ \\
\bottomrule
\end{tabular}
\par\smallskip{\footnotesize {*}{*} p $<$ 0.05\par}
""" in (tmp_path / "comparison.tex").read_text("utf-8")


@requires_pdflatex
def test_users_text_stays_text(tmp_path):
    names = [r"\input{x} 5% & $y$ #1", "[a] <b> |c| d--e", "*f", "東 α", 'Größe ~^_"`\n\n\x00', "Łódź ą ħ Ж"]
    table = build_comparison(names, [r"\end{tabular}", "b"])
    (text,) = compile_comparison(build_listing(build_page(table, by_line="g=}%"), title=("{R&D",)), tmp_path)
    for expected in (*names[:3], "[U+6771] α", r"\end{tabular}", "{R&D: Coefficients: g=}%"):
        assert expected.replace(" ", "") in text.replace(" ", "")


@requires_pdflatex
def test_a_long_wide_comparison_fits_its_pages_and_loses_no_number(tmp_path):
    table = build_comparison([f"x{index}" for index in range(40)], [f"model{index}" for index in range(12)])
    text = "".join(compile_comparison(build_listing(build_page(table)), tmp_path)).replace("−", "-")
    assert all(cell.rstrip("*") in text for row in table.rows[::2] for cell in row[1:])


def test_a_listing_without_a_comparison_is_an_error(tmp_path):
    with pytest.raises(JobError, match=r"report\.formats.*Remove latex"):
        write_listing(build_listing(build_page(ANOVA)), tmp_path, "latex")
