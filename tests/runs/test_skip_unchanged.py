import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.commands import FAST_OPTIONS, SAMPLE_CSV, run_job, write_job

FAILING_CHECK = "checks:\n  linear: {table: FitStatistics, require: RSquare > 0.99}\n"


def is_skipped(job, previous_result, *arguments):
    result = run_job(job, "--skip-unchanged", *arguments)
    assert result.status == 0, result.stderr
    return result.run_directory == previous_result.run_directory


def test_an_unchanged_job_exits_as_its_run_did(tmp_path):
    job = write_job(tmp_path, extra_yaml=FAILING_CHECK)
    first = run_job(job)
    write_job(tmp_path, extra_yaml=FAILING_CHECK + "# a comment, and new modification times\n")
    second = run_job(job, "--skip-unchanged")
    assert (second.status, second.run_directory) == (3, first.run_directory)


def test_a_changed_cell_counts_although_size_and_time_are_the_same(tmp_path):
    job = write_job(tmp_path)
    first, status = run_job(job), (tmp_path / "job.csv").stat()
    (tmp_path / "job.csv").write_text(SAMPLE_CSV.replace("5,5", "5,6"))
    os.utime(tmp_path / "job.csv", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not is_skipped(job, first)


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("common/base.yaml", "options: [vif]"),
        ("new.csv", "x\n8\n"),
        ("templates/custom.css", "body { color: red }"),
        ("out/job/latest/tables/NObs.csv", "damaged"),
    ],
)
def test_every_input_counts(tmp_path, file_name, text):
    for name, content in {
        "common/base.yaml": "options: [clb]",
        "new.csv": "x\n7\n",
        "templates/custom.css": "",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    job = write_job(tmp_path, extra_yaml="extends: common/base.yaml\npredict: new.csv\nreport: {templates: templates}")
    first = run_job(job)
    assert is_skipped(job, first)
    (tmp_path / file_name).write_text(text)
    assert not is_skipped(job, first)


def test_another_format_or_version_is_a_change(tmp_path, monkeypatch):
    job = write_job(tmp_path)
    first = run_job(job)
    second = run_job(job, "--skip-unchanged", "--formats", "text")
    assert second.run_directory != first.run_directory
    monkeypatch.setattr("procreg.runs.fingerprint.has_current_versions", lambda manifest: False)
    assert not is_skipped(job, second, "--formats", "text")


def test_a_database_is_compared_by_its_rows(tmp_path):
    job = tmp_path / "job.yaml"
    job.write_text("data: {url: 'sqlite:///lab.db', query: select * from t}\nmodel: y = x")
    with closing(sqlite3.connect(tmp_path / "lab.db", autocommit=True)) as database:
        database.executescript("create table t (x, y); insert into t values (1, 2), (2, 4), (3, 5)")
        first = run_job(job)
        database.execute("create table unrelated (z)")
        assert is_skipped(job, first)
        database.execute("update t set y = 6 where x = 3")
        assert not is_skipped(job, first)


def test_a_reader_runs_again_when_its_input_has_a_new_run(tmp_path):
    source = write_job(tmp_path, "source")
    reader = tmp_path / "reader.yaml"
    reader.write_text("data: {job: source, table: ParameterEstimates}\nmodel: Estimate =")
    run_job(source)
    first = run_job(reader)
    assert is_skipped(reader, first)
    run_job(source)
    assert not is_skipped(reader, first)


def test_skipping_loads_no_numerical_library(tmp_path):
    job = write_job(tmp_path)
    run_job(job)
    script = (
        "import sys; from procreg.cli.main import execute_command; execute_command(sys.argv[1:]);"
        "sys.exit(len({'numpy', 'polars'} & sys.modules.keys()))"
    )
    arguments = ["run", job, "--out", tmp_path / "out", "--skip-unchanged", *FAST_OPTIONS]
    process = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert process.returncode == 0
    assert "not repeated" in process.stderr
