"""`procreg init` finds the header without a job's names. All data are simulated."""

import re
from pathlib import Path

import pytest
import yaml

import procreg
from procreg.cli.scaffold import build_starter_job
from procreg.errors import DataError

ROWS = [(1, 2), (2, 4), (3, 5), (4, 4), (5, 5)]


def format_rows(template):
    return "".join(template.format(x=x, y=y) + "\n" for x, y in ROWS)


@pytest.mark.parametrize(
    "text",
    [
        "# dose, signal\n# units: mg, mV\nx,y\n" + format_rows("{x},{y}"),
        "# a long remark\n" * 500 + "x y\n" + format_rows("{x} {y}"),
        "".join(f"setting {name},on\n" for name in range(300)) + "x,y\n" + format_rows("{x},{y}"),
        "Operator,Kim\nGain,5\nVolume,10\nMode,fast\n\nx,y\n" + format_rows("{x},{y}"),
        "input,output\nx,y\n" + format_rows("{x},{y}"),
        "Assay\nx,y\nmg,mL\n" + format_rows("{x},{y}"),
        "id,x,y\nblank,,\n" + format_rows("s{x},{x},{y}"),
        '"x" "y"\n' + format_rows('"{x}" {x} {y}'),
        "[Peaks]\nx\ty\n" + format_rows("{x}\t{y}") + "\n[Trace]\nmin\tmV\n" + "0.5\t7\n" * 50,
        "x,y,note\n" + format_rows("{x},{y},").replace("3,5,", "3,5,rerun"),
        "TOA5,site,CR1000\nid,x,y\nTS,degC,mm\n,Avg,Tot\n" + format_rows("s{x},{x},{y}"),
    ],
    ids=range(11),
)
def test_the_starter_job_fits_the_table(tmp_path, text):
    (tmp_path / "data.txt").write_text(text)
    (tmp_path / "job.yaml").write_text(build_starter_job(tmp_path / "data.txt"))
    estimates = procreg.analyze(tmp_path / "job.yaml").tables["ParameterEstimates"]
    assert estimates["Variable"].to_list() == ["Intercept", "x"]
    assert estimates["Estimate"].to_list() == pytest.approx([2.2, 0.6])


@pytest.mark.parametrize(
    "text",
    [
        format_rows("site{x},{x},{y}"),
        "Monthly means of the station\n" + format_rows("2026-01-0{x},{x},{y}"),
        "# made up\n# id x y\n" + format_rows("s{x} {x} {y}"),
        "% made up\n% id, x, y\n" + format_rows("7 {x} {y}"),
    ],
    ids=range(4),
)
def test_neither_a_row_of_data_nor_a_comment_is_the_header(tmp_path, text):
    (tmp_path / "data.txt").write_text(text)
    with pytest.raises(DataError, match="--columns"):
        build_starter_job(tmp_path / "data.txt")
    job = yaml.safe_load(build_starter_job(tmp_path / "data.txt", columns=["id", "x", "y"]))
    result = procreg.analyze({"data": job["data"], "model": "y = x"})
    assert result.tables["ParameterEstimates"]["Estimate"].to_list() == pytest.approx([2.2, 0.6])


@pytest.mark.parametrize("header", ["name,x,y", "Lot #,dose (mg),it's y", "NO,on,010", "a,${x},y"])
def test_the_starter_job_runs_with_its_commented_keys_enabled(tmp_path, monkeypatch, header):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text(f"{header}\n" + format_rows("a,{x},{y}"))
    job, commented_keys = build_starter_job(Path("data.csv")).split("columns:\n")
    Path("job.yaml").write_text(job + "\n" + re.sub(r"(?m)^# ", "", commented_keys))
    assert procreg.analyze("job.yaml").tables["ParameterEstimates"]["Estimate"].to_list() == pytest.approx([2.2, 0.6])


def test_years_may_be_names(tmp_path):
    (tmp_path / "data.csv").write_text("country,2024,2025\n" + format_rows("c{x},{x},{y}"))
    assert yaml.safe_load(build_starter_job(tmp_path / "data.csv"))["model"] == '"2025" = "2024"'
