"""No option is ignored: each changes a table or the listing, or is refused with the reason."""

import re
from functools import cache
from pathlib import Path

import polars as pl
import pytest

import procreg
from procreg.document.figure import Figure
from procreg.job.options import CATALOGUE
from tests.reference.results import analyze_model, get_blocks, simulate_data

# By option: a value, unless it is a flag, and each set of other options that it is tested with.
OPTION_CASES = {
    "alpha": (0.2, "clb", "clm", "tableout", "transform"),
    "singular": (0.9, ""),
    "hccmethod": (2, "hcc", "spec"),
    "cluster": ("g", "", "acov"),
    "neweywest": (0, ""),
    "stability": ({"batch": "g", "lower": 30}, ""),
    "absorb": ("g", "", "cluster=c"),
    "selection": ("forward", ""),
    "slentry": (1e-30, "selection=forward", "selection=stepwise"),
    "slstay": (1e-30, "selection=backward", "selection=stepwise"),
    "include": (2, *(f"selection={method}" for method in ("forward", "backward", "stepwise", "maxr", "cp"))),
    "start": (2, "selection=stepwise", "selection=minr", "selection=rsquare"),
    "stop": (2, "selection=maxr", "selection=adjrsq"),
    "maxstep": (1, "selection=forward", "selection=backward", "selection=stepwise sle=0.9 sls=0.9"),
    "best": (1, "selection=rsquare", "selection=cp"),
    "details": (True, "selection=forward", "selection=backward"),
    "groupnames": (["a", "b"], "selection=forward"),
    "sigma": (3, "cp", "bic", "selection=cp"),
    "b": (True, "selection=rsquare"),
    "ridge": (0.1, ""),
    "pcomit": (1, ""),
    "outstb": (True, "ridge=0.1", "pcomit=1"),
    "outvif": (True, "ridge=0.1", "pcomit=1"),
    "scorr1": ("seqtests", "", "scorr1=tests"),
    "scorr2": ("tests", "", "scorr2"),
    **dict.fromkeys(["aic", "rmse", "sse"], (True, "", "selection=stepwise", "selection=rsquare")),
    **dict.fromkeys(["tableout", "covout", "outseb", "edf", "press"], (True, "", "outest")),
}
CASES = [
    (name, value, other_options)
    for name in CATALOGUE
    for value, *option_sets in [OPTION_CASES.get(name, (True, ""))]
    for other_options in option_sets
]
DOCUMENTED_NAMES = set(re.findall(r"\w+", (Path(__file__).parents[2] / "docs/tables.md").read_text(encoding="utf-8")))


def compute_output(model, options):
    result = analyze_model(simulate_data(), model, *options)
    listing = [block.name if isinstance(block, Figure) else block for block in get_blocks(result)]
    return listing, {name: frame.write_csv() for name, frame in result.tables.items()}


@cache
def compute_baseline(model, other_options):
    return compute_output(model, other_options.split())


@pytest.mark.parametrize(("name", "value", "other_options"), CASES, ids=str)
def test_an_option_changes_the_output_and_its_tables_are_documented(name, value, other_options):
    model = "y = d" if name in ("ttest", "calibration", "stability") else "y = x4 d x3 x2 x1"
    options = [option for option in other_options.split() if option.partition("=")[0] != name]
    changed = compute_output(model, [*options, {name: value}])
    assert changed != compute_baseline(model, other_options)
    headers = ([table, *text.partition("\n")[0].split(",")] for table, text in changed[1].items())
    names = {re.sub(r"^(DFB_|Part[XY]_).*", r"\1", name) for header in headers for name in header}
    assert names - {"Intercept", *simulate_data().columns} - DOCUMENTED_NAMES == set(), "add them to docs/tables.md"


@pytest.mark.parametrize(
    ("model", "options", "keys", "reason"),
    [
        ("y = x1 x2", "noint collinoint", {}, "needs a model with an intercept"),
        ("y = x1 x2", "ss1", {"restrict": "x1 = 1"}, "needs a model without `restrict`"),
        ("y = d", "ttest", {"weight": "w"}, "needs a job without `weight`"),
        ("y = f", "ttest", {}, "needs a regressor with two values, and f has 3"),
        ("x2 = x1", "transform", {}, "needs x2 above 0"),
        ("y = x1 c", "selection=maxr", {"class": "c"}, "moves one column at a time"),
        ("y z = x1", "selection=forward", {"mtests": [""]}, "a multivariate test needs the same"),
        ("y = x1 x2", "selection=cp include=3", {}, "above the model's 2 regressors"),
        ("y = x1 x2", "selection=cp start=2 stop=1", {}, "stop is under start"),
        ("y = x1 x2", "pcomit=3", {}, "above the model's 2 components"),
        ("y = x1 x2", "clb", {"restrict": "x1 = 1, 2*x1 = 3"}, "contradict each other"),
        ("y = x1 x2", "clb", {"tests": "x3 = 0"}, "no parameter 'x3'"),
    ],
)
def test_an_inapplicable_option_is_rejected_with_the_reason(model, options, keys, reason):
    with pytest.raises(procreg.JobError, match=reason):
        analyze_model(simulate_data(), model, options, **keys)


def test_variables_named_like_result_columns_do_not_overwrite_them():
    data = simulate_data().select(pl.col("y").alias("Variable"), Model="x1", Number="x2", Residual="g", Estimate="c")
    tables = analyze_model(data, "Variable = Model Number", "all collin outest", by="Estimate", id="Residual").tables
    assert tables["CovB"].columns == ["Estimate", "Model", "Dependent", "Variable", "Intercept", "Model_1", "Number"]
    assert tables["OutputStatistics"]["Residual"].dtype == pl.Float64
    assert tables["ParameterEstimates"]["Estimate_1"].unique().sort().to_list() == ["p", "q", "r"]
