"""Which plots a job gets, and how large data is subsampled. test_plot_values.py checks the plotted numbers."""

import numpy as np
import polars as pl
import pytest

import procreg
from procreg.document.figure import Points
from procreg.job.plots import PLOTS
from procreg.model.plots import scatter_data
from procreg.render.figures import render_png
from tests.reference.results import get_figures, get_layers, get_paragraph_text


def simulate_data(n=40):
    random = np.random.default_rng(5)
    x, z = random.uniform(1, 9, (2, n))
    y = 20 + 2 * x + z + random.normal(size=n) + 9 * (np.arange(n) == 3)
    return pl.DataFrame({"y": y, "x": x, "z": z, "two": np.arange(n) % 2, "name": [f"${i}$" for i in range(n)]})


def analyze_job(data=None, **job):
    return procreg.analyze({"model": "y = x"} | job, simulate_data() if data is None else data)


@pytest.mark.parametrize(
    ("job", "names"),
    [
        ({}, ["DiagnosticsPanel", "ResidualPlot", "FitPlot"]),
        ({"model": "y = x z"}, ["DiagnosticsPanel", "ResidualPlot"]),
        ({"plots": "cooksd"}, ["CooksDPlot"]),
        ({"plots": "none"}, []),
        ({"options": "noprint"}, []),
        ({"archive": {"data": False}}, []),
        ({"archive": {"data": False}, "plots": ["default", "qq"]}, ["QQPlot"]),
    ],
)
def test_which_plots_a_job_gets(job, names):
    assert [figure.name for figure in get_figures(analyze_job(**job))] == names


@pytest.mark.parametrize("request_name", PLOTS)
def test_every_plot_in_the_catalogue_is_drawn_with_alt_text(request_name):
    options = ["transform", {"ridge": [0, 0.1]}, "ttest" if request_name == "ttest" else {"selection": "cp"}]
    model = "y = two" if request_name == "ttest" else "y = x"
    keys = {
        "rolling": {"window": {"order": "z", "size": 9}},
        "calibration": {"options": "calibration"},
        "deviations": {"options": "calibration"},
        "stability": {"options": {"stability": {"upper": 40}}},
    }.get(request_name, {"options": options})
    (figure,) = get_figures(analyze_job(model=model, plots=request_name, **keys))
    assert len(figure.alt_text) > 20
    assert render_png(figure).png.startswith(b"\x89PNG")


def test_only_the_first_groups_are_plotted_and_the_report_says_so():
    job = {"by": "g", "derive": {"g": "mod(_n_, 5)"}, "plots": "fit", "report": {"max_plot_groups": 2}}
    assert len(get_figures(analyze_job(**job))) == 2
    assert "first 2 of 5 BY groups" in get_paragraph_text(analyze_job(**job))


def test_a_subsampled_scatter_plot_keeps_its_outlier_and_its_quantiles(monkeypatch):
    monkeypatch.setattr(scatter_data, "MAX_PLOT_CELLS", 1)
    result = analyze_job(simulate_data(50_000), model="y = x z", plots="qq")
    (figure,) = get_figures(result)
    (points,) = get_layers(figure.cells[0], Points)
    assert len(points.x) < 6_000
    assert figure.cells[0].point_labels[0].text == "4"
    assert np.abs(points.y - points.x)[np.abs(points.x) < 3].max() < 0.15
    assert "even sample" in get_paragraph_text(result)


@pytest.mark.parametrize(("job", "label"), [({}, "4"), ({"where": "_n_ > 1"}, "_n_=4"), ({"id": "name"}, "$3$")])
def test_a_flagged_point_is_labelled_with_its_id_or_source_row(job, label):
    (figure,) = get_figures(analyze_job(plots="rstudentbypredicted", model="y = x z", **job))
    assert figure.cells[0].point_labels[0].text == label
