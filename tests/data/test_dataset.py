import hashlib

import polars as pl
import pytest

import procreg
from procreg.data import snapshot
from procreg.errors import DataError, JobError


@pytest.fixture
def analyze(tmp_path):
    def analyze_csv(csv, **keys):
        (tmp_path / "d.csv").write_text(csv, encoding="utf-8")
        return procreg.analyze({"data": str(tmp_path / "d.csv")} | keys)

    return analyze_csv


@pytest.mark.parametrize(
    ("values", "ordered"),
    [
        (["NA", "", "EU"], [None, "EU", "NA"]),
        (["10", "7", "007", "2"], ["2", "007", "7", "10"]),
        (["10,5", "−1", "9"], ["−1", "9", "10,5"]),
        (["13/01/2026", "02/02/2025", "01/03/2026"], ["02/02/2025", "13/01/2026", "01/03/2026"]),
    ],
)
def test_by_groups_keep_their_text_and_sort_by_value(analyze, values, ordered):
    csv = "g;y\n" + "".join(f"{value};{index + offset}\n" for offset in (0, 100) for index, value in enumerate(values))
    estimates = analyze(csv, by="g", model="y =").tables["ParameterEstimates"]
    assert estimates.select("g", "Estimate").rows() == [(value, values.index(value or "") + 50) for value in ordered]
    assert analyze(csv, by="descending g", model="y =").tables["NObs"]["g"].to_list() == ordered[::-1]


@pytest.mark.parametrize(
    ("right_side", "regressors"),
    [
        ("X1-x3", ["x1", "x2", "x3"]),
        ("x2--x1", ["x2", "x1"]),
        ("x1-numeric-x3", ["x1", "x3"]),
        ("x:", ["x2", "x1", "x3"]),
        ("_numeric_", ["x2", "x1", "x3", "new"]),
    ],
)
def test_variable_lists(analyze, right_side, regressors):
    csv = "y, x2,x1 ,name,x3\n" + "".join(f"{i % 5},{i * i},{i},n{i},{i**3}\n" for i in range(9))
    tables = analyze(csv, model=f"y = {right_side}", derive={"new": "sqrt(x1)", "text": "upper(name)"}).tables
    assert tables["ParameterEstimates"]["Variable"].to_list() == ["Intercept", *regressors]


def test_a_data_column_with_an_ods_name_is_renamed(analyze):
    table = analyze("Model,Residual,y\na,r,1\na,s,3\n", by="model", id="residual", model="y =", options="p").tables
    assert table["OutputStatistics"].select("Model_1", "Model", "Residual_1", "Residual").row(0) == (
        "a",
        "MODEL1",
        "r",
        -1,
    )


@pytest.fixture
def small_memory_limit(monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_MEMORY_CELLS", 10)
    monkeypatch.setattr(snapshot, "BATCH_CELLS", 40)


def test_a_spilled_snapshot_holds_the_used_columns_of_the_kept_rows(tmp_path, small_memory_limit):
    frame = pl.DataFrame({"secret": "s", "x": range(100)}).with_columns(y=pl.col("x") ** 2 % 17)
    job = {"name": "j", "model": "y = z", "derive": {"z": "x * 2"}, "where": "x >= 40"}
    run_directory = procreg.run(job, data=frame, out=tmp_path, formats=["text"]).folder
    saved = run_directory / "inputs/data.parquet"
    assert pl.read_parquet(saved).to_dict(as_series=False) == {
        "_n_": list(range(41, 101)),
        **frame[40:].drop("secret").to_dict(as_series=False),
    }
    assert hashlib.sha256(saved.read_bytes()).hexdigest() in (run_directory / "SHA256SUMS").read_text()


def test_an_error_while_spilling_is_not_wrapped(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_MEMORY_CELLS", 10)
    (tmp_path / "d.csv").write_text("x,y\n" + "1,2\n2,3\n" * 2_000_000 + "3,oops\n")
    with pytest.raises(DataError, match="line 4000002, column 'y'"):
        procreg.run({"name": "j", "data": str(tmp_path / "d.csv"), "model": "y = x"}, out=tmp_path / "out")


def test_a_numeric_list_keeps_the_same_columns_in_a_rerun(tmp_path):
    (tmp_path / "d.csv").write_text("x,y,dose (mg),note\n1,2,7,a\n2,4,8,b\n3,5,9,c\n")
    job = {"name": "j", "data": str(tmp_path / "d.csv"), "model": "y = x", "keep": "_numeric_"}
    first = procreg.run(job, out=tmp_path / "out", formats=["text"])
    rerun = procreg.analyze(first.folder / "inputs/job.yaml")
    assert "dose (mg)" in first.tables["OutputStatistics"]
    assert rerun.tables["OutputStatistics"].equals(first.tables["OutputStatistics"])


def test_files_of_rows_to_predict_are_archived(tmp_path):
    (tmp_path / "new.csv").write_text("X;note\n6;a\n7,5;b\n")
    job = {"name": "j", "models": ["y = x", {"two": "y = x x*x"}], "predict": str(tmp_path / "new.csv")}
    frame = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})
    first = procreg.run(job, data=frame, out=tmp_path / "out", formats=["text"])
    (tmp_path / "new.csv").unlink()
    assert first.tables["Predictions"]["PredictedValue"].head(2).to_list() == pytest.approx([5.8, 6.7])
    assert procreg.analyze(first.folder / "inputs/job.yaml").tables["Predictions"].equals(first.tables["Predictions"])


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"corr": [[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]]}, "no data can have"),
        ({"corr": [[1, 0.1, 0.2], [0.3, 1, 0], [0.2, 0, 1]]}, "not symmetric"),
        ({"corr": 0.5}, "3 by 3"),
        ({"std": {"a": 1, "b": 1}}, "only one has 'y'"),
    ],
)
def test_impossible_summary_statistics_are_rejected(change, expected_message):
    ones = {"a": 1, "b": 1, "y": 1}
    summary = {"n": 9, "mean": ones, "std": ones, "corr": [[1], [0, 1], [0, 0, 1]]} | change
    with pytest.raises(JobError, match=expected_message):
        procreg.analyze({"data": {"summary": summary}, "model": "y = a b"})


def test_groups_that_differ_only_in_letter_case_stay_apart_with_a_warning(analyze):
    csv = "site,y\nnorth,1\nNORTH,2\nnorth,3\nNORTH,5\n"
    assert "WARNING: site has values that differ only in letter case" in analyze(csv, by="site", model="y =").log
    assert len(analyze(csv, derive={"site": "lower(site)"}, by="site", model="y =").tables["NObs"]) == 1


NORTH = "N,1,2\nN,2,4\nN,3,5\n"


def test_a_source_keeps_its_own_row_numbers(analyze):
    result = analyze("_N_,y\n3,1\n8,2\n9,4\n", model="y =", where="_n_ <> 8", options="p")
    assert result.tables["OutputStatistics"].select("_n_", "DepVar").rows() == [(3, 1), (9, 4)]
    with pytest.raises(DataError, match=r"line 3: the column '_n_' numbers the rows"):
        analyze("_n_,y\n3,1\n,2\n", model="y =")


@pytest.mark.parametrize(
    ("levels", "expected_used", "warning"),
    [("1 2 NA .", 4, None), ("a b NA .", 6, "'NA' is fitted as a level"), ("1 2 1.0 2", 8, "'1' and '1.0'")],
)
def test_class_levels_that_may_be_missing_or_the_same(analyze, levels, expected_used, warning):
    csv = "c,y\n" + "".join(f"{level},{index * index}\n" for index, level in enumerate(levels.split() * 2))
    result = analyze(csv, model="y = c", **{"class": "c"})
    assert result.tables["NObs"]["NObsUsed"].item() == expected_used
    assert (warning in result.log) if warning else ("WARNING" not in result.log)


def test_times_of_day_sort_and_compare_chronologically(analyze):
    csv = "t,y\n10:00,1\n9:00,2\n1:30 PM,4\n8:15,8\n"
    assert analyze(csv, model="y =", by="t").tables["NObs"]["t"].to_list() == ["8:15", "9:00", "10:00", "1:30 PM"]
    assert analyze(csv, model="y =", where="t >= '9:00'").tables["NObs"]["NObsUsed"].item() == 3
    for where, mean in {"t < '24:00'": 3.75, "t >= '10 AM'": 2.5, "t in ('09:00', '13:30')": 3}.items():
        assert analyze(csv, model="y =", where=where).tables["FitStatistics"]["DependentMean"].item() == pytest.approx(
            mean
        )


def test_a_time_with_an_offset_falls_on_the_day_that_it_names(analyze):
    csv = "t,y\n2026-01-09T23:30-05:00,1\n2026-01-10T00:30+01:00,2\n"
    assert analyze(csv, model="y =", where="t >= '2026-01-10'").tables["ParameterEstimates"]["Estimate"].item() == 2


def test_true_and_false_are_one_and_zero(analyze):
    csv = "ok,y\nTRUE,1\nFALSE,20\nTrue,3\n"
    assert analyze(csv, model="y =", where="ok").tables["ParameterEstimates"]["Estimate"].item() == pytest.approx(2)
    with pytest.raises(DataError, match="'TRUE' is not a number"):
        analyze("ok,y\nTRUE,1\n5,20\n", model="y = ok")


@pytest.mark.parametrize("name", ["^x$", "*", "^.*$"])
def test_a_name_that_looks_like_a_pattern_matters_only_if_it_is_used(analyze, name):
    csv = f"x,y,{name}\n1,2,1\n2,4,1\n4,5,2\n"
    assert analyze(csv, model="y = x").tables["NObs"]["NObsUsed"].item() == 3
    with pytest.raises(JobError, match="Rename it"):
        analyze(csv, model="y = x", by=f'"{name}"')


def test_a_duration_names_groups_and_rows(tmp_path):
    frame = pl.DataFrame({"y": [1, 2, 4, 8], "wait": pl.Series([1, 1, 2, 2]) * 3_600_000_000}).cast(
        {"wait": pl.Duration}
    )
    job = {"name": "j", "model": "y =", "by": "wait"}
    run_directory = procreg.run(job, data=frame, out=tmp_path, formats=["html"], plots=False).folder
    assert pl.read_csv(run_directory / "tables/NObs.csv")["wait"].to_list() == ["PT1H", "PT2H"]


@pytest.mark.parametrize("missing_code", [".", "NA"])
def test_a_level_that_only_unfitted_rows_have_is_no_reference(analyze, missing_code):
    csv = f"k,j,y\n1,a,1\n1,b,2\n2,a,4\n2,b,7\n{missing_code},z,9\n"
    estimates = analyze(csv, model="y = k j", **{"class": ["k", "j"]}).tables["ParameterEstimates"]
    assert estimates["Variable"].to_list() == ["Intercept", "k_1", "j_a"]


def test_rows_to_predict_are_never_totals_and_keep_their_captions(analyze, tmp_path):
    (tmp_path / "new.csv").write_text("x\n5\n10\n15\n30\n")
    assert len(analyze(f"g,x,y\n{NORTH}", model="y = x", predict=str(tmp_path / "new.csv")).tables["Predictions"]) == 4
    for csv in (f"case,x,y\n{NORTH}", f"g,x,y\n{NORTH}"):  # a re-run no longer has the unused column
        assert (
            analyze(csv, model="y = x", predict={"case": "low", "x": 1}).tables["Predictions"]["case"].item() == "low"
        )
    with pytest.raises(JobError, match="Did you mean 'site'"):
        analyze(f"site,x,y\n{NORTH}", model="y = x", by="site", predict={"sit": "N", "x": 1})
