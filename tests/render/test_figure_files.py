import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from procreg.document.figure import Curve, Figure, Plot, PointLabel, Points
from procreg.render.figures import render_svg
from tests.render.listings import ANOVA, build_figure, build_listing, build_page, write_listing

SVG = "{http://www.w3.org/2000/svg}"


def test_each_figure_gets_a_file_in_each_format(tmp_path):
    pages = [build_page(build_figure(), by_line=by_line) for by_line in ("site=north", "site=../../東 a")]
    write_listing(build_listing(*pages), tmp_path, "text", figures=("png", "svg"))
    stems = ["001-site-north-MODEL1-y-FitPlot", "002-site-a-MODEL1-y-FitPlot"]
    paths = sorted((tmp_path / "figures").iterdir())
    assert [path.name for path in paths] == [f"{stem}.{suffix}" for stem in stems for suffix in ("png", "svg")]
    with Image.open(paths[0]) as image:
        assert image.size == (2560, 1920)
        assert image.info["dpi"] == pytest.approx((384, 384), abs=0.1)


def test_a_report_without_figures_says_so(tmp_path):
    log = write_listing(build_listing(build_page(ANOVA)), tmp_path, "text", figures=("svg",))
    assert log.lines == ["NOTE: report.figures is set, but the report has no figures to write."]


def test_svg_markers_lie_where_the_tick_labels_say():
    x, y = np.array([0, 2.5, 10, np.nan]), np.array([1.0, 4, 2, 3])
    root = ElementTree.fromstring(render_svg(Figure("", "", "", (Plot("", "", (Points(x, y),)),))))
    tick_x = {text.text: float(text.get("x")) for text in root.iter(f"{SVG}text")}
    marker_x = [float(use.get("x")) for use in root.iter(f"{SVG}use")]
    assert marker_x == pytest.approx(np.interp(x[:3], [0, 10], [tick_x["0"], tick_x["10"]]), abs=0.5)


def test_users_text_stays_text_in_svg():
    text = "</text><script>&\"'"
    x = np.random.default_rng(0).normal(size=6000)  # dense, so that it is shaded
    plot = Plot(
        text, text, (Points(x, x), Curve(np.array([0, np.nan, 1]), np.zeros(3), text)), (PointLabel(-2, 2, text),)
    )
    svg = render_svg(Figure("", text, f"{text}\0\ud800", (plot,), subtitle=text))
    root = ElementTree.fromstring(svg)
    assert [element.text for element in root.iter(f"{SVG}text")].count(text) == 6
    assert root.find(f"{SVG}title").text == text
    assert not list(root.iter(f"{SVG}script"))
    assert not re.search(rb"\bnan\b", svg)
