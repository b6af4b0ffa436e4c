import polars as pl
import pytest

import procreg

CURVES = pl.DataFrame(
    {"analyte": ["a"] * 3 + ["b"] * 3, "vial": list("uvwxyz"), "x": [1, 2, 3] * 2, "y": [1, 2, 3, 1, 5, 3]}
)


def run_check(**rule):
    job = {"model": "y = x", "by": "analyte", "id": "vial", "options": "p", "checks": {"rule": rule}}
    return procreg.analyze(job, CURVES, plots=False)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("Variable = 'x'", [("a", "pass"), ("b", "pass")]),
        ("Variable = 'Intercept'", [("a", "FAIL"), ("b", "pass")]),
        ("analyte = 'b' and Variable = 'Intercept'", [("b", "pass")]),
        ("analyte = 'b' and Variable = 'z'", [("b", "FAIL")]),
        ("analyte = 'c'", [(None, "FAIL")]),
    ],
)
def test_a_rule_is_evaluated_in_the_groups_that_match_where(where, expected):
    result = run_check(table="ParameterEstimates", where=where, require="Estimate > 0.5")
    assert result.tables["Checks"].select("analyte", "Result").rows() == expected
    assert result.status == (3 if expected[0][1] == "FAIL" else 0)


def test_a_failure_comes_first_and_names_its_row():
    first = run_check(table="OutputStatistics", require="abs(Residual) < 1.5").tables["Checks"].row(0, named=True)
    assert (first["Found"], first["Rows"], first["Failures"]) == ("Observation = 2, vial = y, Residual = 2", 3, 1)


def test_a_bare_number_is_not_a_condition():
    with pytest.raises(procreg.JobError, match="must be a condition"):
        run_check(table="FitStatistics", require="RSquare")


@pytest.mark.parametrize("where", ["day = '2026-03-14'", "day > '2026-03-01'"])
def test_a_by_date_is_compared_as_a_date(where):
    data = CURVES.with_columns(day=pl.Series(["20/02/2026"] * 3 + ["14/03/2026"] * 3))
    rule = {"table": "NObs", "where": where, "require": "NObsUsed = 3"}
    result = procreg.analyze({"model": "y = x", "by": "day", "checks": {"rule": rule}}, data, plots=False)
    assert result.tables["Checks"].select("day", "Result").rows() == [("14/03/2026", "pass")]
