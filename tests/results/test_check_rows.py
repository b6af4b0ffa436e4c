"""Aggregates in checks, the row that a check reports, and the rows that it marks."""

import numpy as np
import polars as pl
import pytest

import procreg
from procreg.data import dataset
from procreg.document.formatted import FormattedTable
from tests.reference.results import analyze_model, get_blocks, get_paragraph_text, simulate_data

DATA = simulate_data(40)
RECOVERIES = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": [103.4, 99.0, 95.26, 101.0, 100.0]})


def run_check(frame, require, table="OutputStatistics", model="y = x", where=None, **keys):
    rule = {"table": table, "require": require} | ({"where": where} if where else {})
    return analyze_model(frame, model, "p", checks={"rule": rule}, plots="none", **keys)


@pytest.mark.parametrize("has_many_batches", [False, True])
@pytest.mark.parametrize(
    ("aggregate", "reference"),
    [
        ("count(*)", pl.len()),
        ("count(Dependent)", pl.len()),
        ("sum(DepVar)", pl.col("y").sum()),
        ("avg(DepVar > 50)", (pl.col("y") > 50).mean()),
        ("min(DepVar)", pl.col("y").min()),
        ("max(DepVar - avg(DepVar))", (pl.col("y") - pl.col("y").mean()).max()),
        ("stddev(DepVar + 1e9)", pl.col("y").std()),
    ],
)
def test_an_aggregate_ranges_over_each_by_group(aggregate, reference, has_many_batches, monkeypatch):
    if has_many_batches:
        monkeypatch.setattr(dataset, "MAX_CHUNK_ROWS", 7)
    checks = run_check(DATA, f"{aggregate} > -1", model="y = x1", by="g").tables["Checks"]
    actual = [float(text.rpartition(" = ")[2]) for text in checks["Found"]]
    expected = DATA.group_by("g").agg(value=reference).sort("g")["value"].to_list()
    assert actual == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("share", "status"), [(0.6, 0), (0.61, 3)])
def test_a_share_of_rows_can_have_a_wider_limit_at_the_lowest_level(share, status):
    limit = "case when Observation = min(Observation) then 4 else 0.5 end"
    assert run_check(RECOVERIES, f"avg(abs(DepVar - 100) <= {limit}) >= {share - 0.2}").status == status


def test_an_aggregate_follows_where():
    checks = run_check(RECOVERIES, "count(*) = 2", where="DepVar > avg(DepVar) + 1").tables["Checks"]
    assert checks.select("Result", "Found").rows() == [("pass", "count(*) = 2")]


@pytest.mark.parametrize("require", ["avg(Dependent) > 0", "max(DepVar, 1) > 0"])
def test_an_invalid_aggregate_is_an_error(require):
    with pytest.raises(procreg.JobError, match=r"is text|takes one argument"):
        run_check(RECOVERIES, require)


@pytest.mark.parametrize(
    ("require", "expected"),
    [
        ("DepVar between 95 and 105", "Observation = 3, DepVar = 95.26"),
        ("DepVar >= 90 and DepVar <= 104", "Observation = 1, DepVar = 103.4"),
        ("not (abs(DepVar - 100) > 5)", "Observation = 3, DepVar = 95.26"),
        ("DepVar > 100.5", "Observation = 3, DepVar = 95.26"),
    ],
)
def test_a_check_reports_its_worst_row(require, expected):
    assert run_check(RECOVERIES, require).tables["Checks"]["Found"].to_list() == [expected]


def get_failing_rows(result, name):
    tables = [block for block in get_blocks(result) if isinstance(block, FormattedTable) and block.name == name]
    return [sorted(table.failing_rows) for table in tables]


def test_failing_rows_are_marked_in_their_own_model_and_group(monkeypatch):
    monkeypatch.setattr(dataset, "MAX_CHUNK_ROWS", 7)
    result = run_check(DATA, "DepVar < 52", model="z y = x1", by="g", where="Dependent = 'y'")
    groups = DATA.sort("g", maintain_order=True).partition_by("g", maintain_order=True)
    expected = [*([], np.flatnonzero(group["y"] >= 52).tolist()) for group in groups]
    assert get_failing_rows(result, "OutputStatistics") == expected
    assert any(expected)


def test_the_verdict_names_the_failing_group_and_its_statistic_is_marked():
    frame = pl.DataFrame({"g": list("aaabbb"), "x": [1, 2, 3] * 2, "y": [1.0, 2.01, 3, 1, 5, 3]})
    result = run_check(frame, "AdjRSq > 0.9", table="FitStatistics", by="g")
    assert "FAIL. 1 of 1 check failed: rule in 1 BY group (g=b)." in get_paragraph_text(result)
    assert get_failing_rows(result, "Checks") == [[0]]
    assert get_failing_rows(result, "FitStatistics") == [[], [1]]
