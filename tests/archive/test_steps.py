"""The run directory of a job with steps: format 2."""

import hashlib
import shutil

from tests.support.commands import SAMPLE_CSV, read_manifest_json, run_cli, run_job, write_job

TWO_STAGE_JOB = """
steps:
  first: {data: job.csv, keep: [x, y], model: y = x}
  second:
    data: {step: first, table: OutputStatistics}
    derive: {w: 1 / PredictedValue}
    weight: w
    model: y = x
"""


def create_run(directory, data=SAMPLE_CSV, job_text=TWO_STAGE_JOB):
    job = write_job(directory, data=data)
    job.write_text(job_text)
    return run_job(job).run_directory


def test_manifest_lists_each_step_with_its_snapshot(tmp_path):
    run = create_run(tmp_path)
    manifest = read_manifest_json(run)
    assert (manifest["format"], manifest["rows_read"]) == (2, 5)
    assert [step["name"] for step in manifest["steps"]] == ["first", "second"]
    hashes = [hashlib.sha256((run / step["data_file"]).read_bytes()).hexdigest() for step in manifest["steps"]]
    assert [step["data_sha256"] for step in manifest["steps"]] == hashes
    assert manifest["data_sha256"] == hashlib.sha256(("\n".join(hashes) + "\n").encode()).hexdigest()


def test_a_moved_run_is_recomputed(tmp_path):
    moved_run = shutil.copytree(create_run(tmp_path / "home"), tmp_path / "moved")
    shutil.rmtree(tmp_path / "home")
    result = run_cli("verify", moved_run, "--rerun")
    assert (result.status, result.stderr) == (0, "")


def test_diff_names_the_step_of_each_change(tmp_path):
    output = run_cli("diff", create_run(tmp_path), create_run(tmp_path, SAMPLE_CSV.replace("5,5", "5,6"))).stdout
    assert "step first: data.y at _n_=5: 5.0 -> 6.0" in output
    assert "step second: data.PredictedValue at " in output
    assert "ParameterEstimates.Estimate at StepName=first Model=MODEL1 Dependent=y Variable=x: 0.6" in output


def test_diff_matches_steps_by_name(tmp_path):
    longer_job = TWO_STAGE_JOB.replace("steps:", "steps:\n  inverse: {data: job.csv, model: x = y}")
    output = run_cli("diff", create_run(tmp_path), create_run(tmp_path, job_text=longer_job)).stdout
    assert "Data:\n  step inverse: data added\nVersions" in output
    assert "ParameterEstimates: 2 rows added, starting with StepName=inverse" in output
    assert "StepName=first" not in output


def test_a_format_1_run_is_compared_with_a_format_2_run(tmp_path):
    result = run_cli("diff", run_job(write_job(tmp_path)).run_directory, create_run(tmp_path))
    assert (result.status, result.stderr) == (3, "")
    assert "ParameterEstimates: 1 column added: StepName" in result.stdout


def test_manifest_names_the_run_that_was_read(tmp_path):
    source_run = run_job(write_job(tmp_path, "assay", extra_yaml="options: [p]\n")).run_directory
    run = create_run(tmp_path, job_text="data: {job: assay, table: OutputStatistics}\nmodel: Residual = Observation\n")
    assert read_manifest_json(run)["source_runs"] == [f"assay/{source_run.name}"]
