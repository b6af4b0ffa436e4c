"""Jobs that read the results of other jobs."""

from pathlib import Path

import pytest

import procreg
from procreg.batch.planning import plan_batch
from procreg.batch.scheduler import schedule_tasks
from procreg.job.overrides import Overrides
from procreg.runs.tasks import RunSettings
from tests.support.commands import (
    FAST_OPTIONS,
    SAMPLE_CSV,
    read_manifest_json,
    read_results_json,
    run_cli,
    run_job,
    write_job,
)

STEEPER_CSV = "x,y\n1,2\n2,4\n3,6.5\n4,8\n5,10\n"  # slope 2; that of SAMPLE_CSV is 0.6


def write_reader(directory, data, name="a-reader"):
    """Write a job that averages the slopes in `data`. Its name sorts before that of the job that it reads."""
    path = directory / f"{name}.yaml"
    path.write_text(f"data: {data}\nwhere: Variable = 'x'\nmodel: Estimate =\n", encoding="utf-8")
    return path


def run_in_process(directory):
    """Run the jobs of `directory` in dependency order without workers, and return their outcomes by name."""
    settings = RunSettings(directory / "out", Overrides(formats=["text"], plots=False))
    tasks = plan_batch(sorted(directory.glob("*.yaml")), settings)
    return {tasks[index].name: outcome for index, outcome in schedule_tasks(tasks, settings, None)}


def get_mean_slope(run_directory):
    return read_results_json(run_directory)["ParameterEstimates"][0]["Estimate"]


def test_workers_wait_for_the_job_that_they_read(tmp_path):
    run_job(write_job(tmp_path, "source"))
    write_job(tmp_path, "source", data=STEEPER_CSV)
    write_reader(tmp_path, "{job: source, table: ParameterEstimates}")
    result = run_cli("run", tmp_path, "-j", 2, "--out", tmp_path / "out", *FAST_OPTIONS)
    reader_run, source_run = map(Path, result.stdout.splitlines())
    assert get_mean_slope(reader_run) == pytest.approx(2)
    assert read_manifest_json(reader_run)["source_runs"] == [f"source/{source_run.name}"]
    assert run_cli("verify", "--rerun", reader_run).status == 0


@pytest.mark.parametrize(
    ("data", "expected_mean", "run_count"),
    [
        ("{job: Source, table: parameterestimates}", 2, 1),
        ("{job: source, table: ParameterEstimates, runs: all}", 1.3, 2),
        ("out/source/latest/tables/ParameterEstimates.csv", 2, 1),
        ("out/*/latest/tables/ParameterEstimates.csv", 2, 1),
        ("out/source/*/tables/ParameterEstimates.csv", 1.3, 2),
    ],
)
def test_a_reader_gets_the_run_of_its_own_batch_once(tmp_path, data, expected_mean, run_count):
    run_job(write_job(tmp_path, "source"))
    write_job(tmp_path, "source", data=STEEPER_CSV)
    write_reader(tmp_path, data)
    outcomes = run_in_process(tmp_path)
    source_runs = read_manifest_json(outcomes["a-reader"].run_directory)["source_runs"]
    assert get_mean_slope(outcomes["a-reader"].run_directory) == pytest.approx(expected_mean)
    assert len(source_runs) == run_count
    assert f"source/{outcomes['source'].run_directory.name}" in source_runs


def test_outside_the_batch_the_newest_complete_run_is_read(tmp_path):
    run_job(write_job(tmp_path, "source"))
    assert run_job(write_job(tmp_path, "source", model="y = z")).status == 2
    reader = write_reader(tmp_path, "{job: source, table: ParameterEstimates}")
    result = procreg.analyze(reader, out=tmp_path / "out")
    assert result.tables["ParameterEstimates"]["Estimate"].to_list() == pytest.approx([0.6])


@pytest.mark.parametrize("broken_text", ["data: source.csv\nname: assay\nmodel: y = z", "name: assay\n\tdata: ["])
def test_a_job_whose_input_failed_fails_too(tmp_path, broken_text):
    run_job(write_job(tmp_path, "source", extra_yaml="name: assay"))
    (tmp_path / "source.yaml").write_text(broken_text)
    write_reader(tmp_path, "{job: assay, table: ParameterEstimates}")
    write_reader(tmp_path, "out/a-reader/latest/tables/ParameterEstimates.csv", "b-reader")
    outcomes = run_in_process(tmp_path)
    assert [outcomes[name].error.code for name in ("a-reader", "b-reader")] == ["input_failed"] * 2
    assert read_manifest_json(outcomes["a-reader"].run_directory)["status"] == "failed"


def test_a_cycle_fails_its_jobs_and_no_others(tmp_path):
    write_reader(tmp_path, "{job: b, table: NObs}", "a")
    write_reader(tmp_path, "{job: c, table: NObs}", "b")
    write_reader(tmp_path, "out/a/latest/tables/NObs.csv", "c")
    write_job(tmp_path, "other")
    outcomes = run_in_process(tmp_path)
    assert {name: outcome.status for name, outcome in outcomes.items()} == {"a": 2, "b": 2, "c": 2, "other": 0}
    assert "a -> b -> c -> a" in str(outcomes["b"].error)
    assert outcomes["b"].error.place.file.endswith("b.yaml")


def test_check_passes_results_on_and_writes_nothing(tmp_path):
    write_job(tmp_path, "source")
    write_reader(tmp_path, "{job: source, table: ParameterEstimates, runs: all}")
    assert run_cli("check", tmp_path, "--out", tmp_path / "out").status == 0
    assert not (tmp_path / "out").exists()


def test_step_selects_the_rows_of_one_step(tmp_path):
    (tmp_path / "data.csv").write_text(SAMPLE_CSV)
    steps = "steps:\n  all: {data: data.csv, model: y = x}\n  low: {data: data.csv, where: x < 4, model: y = x}\n"
    (tmp_path / "source.yaml").write_text(steps)
    write_reader(tmp_path, "{job: source, step: low, table: ParameterEstimates}")
    assert get_mean_slope(run_in_process(tmp_path)["a-reader"].run_directory) == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        ("{job: sorce, table: NObs}", "Did you mean 'source'?"),
        ("{job: source, table: Parameters}", "Did you mean 'ParameterEstimates'?"),
        ("{job: source}", "the key 'table' is missing"),
        ("{job: source, table: NObs, step: first}", "has no steps"),
        ("{job: ../out/source, table: NObs}", "has no complete run"),
        ("{job: a-reader, table: NObs}", "cycle"),
    ],
)
def test_a_wrong_reference_names_its_line(tmp_path, data, expected_message):
    run_job(write_job(tmp_path, "source"))
    result = run_job(write_reader(tmp_path, data))
    assert result.status == 2
    assert "a-reader.yaml, line 1" in result.stderr
    assert expected_message in result.stderr
