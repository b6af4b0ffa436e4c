"""Runs of format 1, written by procreg 0.1. They are never regenerated: every later release must read them."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from procreg.archive.manifest import read_manifest, serialize_manifest
from tests.support.commands import run_cli

EXAMPLE_RUN = Path(__file__).parents[2] / "outputs/example/20270106T064451Z-67a5c5cc"
# It has checks, `interpret`, `hcc` and predictions, whose tables later releases extend and reword.
RUN_WITH_PROSE = next((Path(__file__).parent / "released_runs").glob("2*"))


def test_manifest_is_read_without_loss():
    stored = json.loads((EXAMPLE_RUN / "manifest.json").read_bytes())
    serialized = serialize_manifest(read_manifest(EXAMPLE_RUN))
    assert stored["format"] == 1
    assert {key: serialized[key] for key in stored} == stored


@pytest.mark.parametrize("run", [EXAMPLE_RUN, RUN_WITH_PROSE], ids=["example", "prose"])
def test_run_passes_verify_and_rerun(run):
    result = run_cli("verify", "--rerun", run)
    assert (result.status, result.stderr) == (0, "")
    assert "re-run gives the same numbers" in result.stdout


def test_run_is_indexed_and_compared_with_a_new_run(tmp_path):
    old_run = shutil.copytree(EXAMPLE_RUN, tmp_path / "out/stackloss" / EXAMPLE_RUN.name)
    inputs = shutil.copytree(EXAMPLE_RUN / "inputs", tmp_path / "inputs")
    data = pl.read_parquet(inputs / "data.parquet")
    data.with_columns(pl.col("StackLoss") * 2).write_parquet(inputs / "data.parquet")
    new_run = run_cli(
        "run", inputs / "job.yaml", "--out", tmp_path / "out", "--formats", "html", "--no-plots"
    ).run_directory

    result = run_cli("diff", old_run, new_run)
    assert result.status == 3
    assert "Files:" not in result.stdout
    assert "procreg: 0.1.0.dev0 -> " in result.stdout
    assert "data.StackLoss at " in result.stdout
    assert "ANOVA.SS at Model=MODEL1 Dependent=StackLoss Source=Model: 1890.4" in result.stdout
    assert f'href="stackloss/{EXAMPLE_RUN.name}/report.pdf"' in (tmp_path / "out/index.html").read_text("utf-8")
