"""A run is published completely or not at all, whatever interrupts it."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from procreg import pipeline, runner
from tests.support.commands import (
    FAST_OPTIONS,
    list_staging_directories,
    read_manifest_json,
    run_cli,
    run_job,
    start_cli,
    wait_for_exit,
    write_job,
)

requires_posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and limits")

# For each audited file operation in turn, forks a process that publishes and prunes, and kills it just before that one.
KILL_BEFORE_EACH_OPERATION = """
import itertools, os, re, signal, sys
from pathlib import Path
from procreg.archive.index import update_index
from procreg.archive.manifest import Manifest, get_timestamp
from procreg.archive.prune import RetentionPolicy, delete_runs, find_expired_runs
from procreg.archive.staging import create_staging_directory
from procreg.archive.verify import find_verification_targets, verify_run

output_directory = Path(sys.argv[1])
os.fsync = lambda descriptor: None  # a kill loses no cached write

def publish_and_prune():
    with create_staging_directory(output_directory) as staging:
        (staging.run_directory / "report.html").write_text("report")
        manifest = Manifest(name="job", status="complete", exit_status=0, warnings=0, started=get_timestamp(),
                            finished=get_timestamp(), job_file=None, versions={}, platform="")
        staging.update_latest_link(staging.publish(manifest, ""), manifest.started)
    update_index(output_directory)
    delete_runs(find_expired_runs(output_directory, RetentionPolicy(keep_last=1)))

def kill_before(operation_index):
    counter = itertools.count()
    def handle_event(event, _):
        if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.symlink", "fcntl.flock"):
            if next(counter) == operation_index:
                os.kill(os.getpid(), signal.SIGKILL)
    sys.addaudithook(handle_event)

for operation_index in itertools.count():
    publish_and_prune()
    if not os.fork():
        kill_before(operation_index)
        publish_and_prune()
        os._exit(0)
    if (wait_status := os.wait()[1]) == 0:
        break
    assert wait_status == signal.SIGKILL
    page = (output_directory / "index.html").read_text()
    assert page.rstrip().endswith("</html>")
    listed_runs = [output_directory / url for url in re.findall('href="([^"]*)/run.log"', page)]
    assert listed_runs
    for run in [*listed_runs, *find_verification_targets(output_directory), output_directory / "job/latest"]:
        assert not verify_run(run).failures, (operation_index, run)
print(operation_index)
"""
BLOCK_BEFORE_REPORTS = """
import time
from procreg import pipeline
from procreg.cli.main import main
pipeline.write_reports = lambda *_: (print(flush=True), time.sleep(100))
main()
"""


@requires_posix
def test_a_kill_during_publishing_or_pruning_leaves_only_valid_runs(tmp_path):
    process = subprocess.run(
        [sys.executable, "-c", KILL_BEFORE_EACH_OPERATION, tmp_path], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert int(process.stdout) > 30
    assert run_cli("verify", tmp_path).status == 0
    assert list_staging_directories(tmp_path) == []


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/self/fd")
def test_every_file_and_directory_is_synced_before_the_rename(tmp_path, monkeypatch):
    synced_paths = []
    monkeypatch.setattr(
        os, "fsync", lambda descriptor: synced_paths.append(Path(f"/proc/self/fd/{descriptor}").readlink())
    )
    run_directory = run_job(write_job(tmp_path)).run_directory
    staging_path = next(path for path in synced_paths if path.name == "run")
    synced_in_staging = {path.relative_to(staging_path) for path in synced_paths if path.is_relative_to(staging_path)}
    assert synced_in_staging == {path.relative_to(run_directory) for path in [run_directory, *run_directory.rglob("*")]}
    assert synced_paths[-1] == run_directory.parent


@requires_posix
@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (9, -9)])
def test_an_interrupted_run_leaves_nothing(tmp_path, signal_number, status):
    job, output_directory = write_job(tmp_path), tmp_path / "out"
    arguments = [sys.executable, "-c", BLOCK_BEFORE_REPORTS, "run", job, "--out", output_directory, *FAST_OPTIONS]
    process = subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    process.stdout.readline()
    other_run = run_job(job).run_directory
    assert run_cli("prune", output_directory, "--keep-last", 0, "--apply").status == 0
    assert len(list_staging_directories(output_directory)) == 1, "a running job's staging directory was deleted"
    process.send_signal(signal_number)
    result = wait_for_exit(process)
    assert result.status == status
    assert "Traceback" not in result.stderr
    assert sorted(path.name for path in other_run.parent.iterdir()) == [other_run.name, "latest"]
    assert len(list_staging_directories(output_directory)) == (status < 0)
    run_job(job)
    assert list_staging_directories(output_directory) == []


@requires_posix
@pytest.mark.parametrize("file_name", ["report.html", "inputs/data.parquet"])
def test_a_full_disk_gives_a_failed_run(tmp_path, file_name):
    resource = pytest.importorskip("resource")
    job = write_job(tmp_path, data="x,y\n" + "".join(f"{x**0.5},{x**0.7}\n" for x in range(100)))
    complete_run, output_directory = run_job(job).run_directory, tmp_path / "out"
    max_bytes = (complete_run / file_name).stat().st_size - 1

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))

    result = wait_for_exit(start_cli("run", job, "--out", output_directory, *FAST_OPTIONS, preexec_fn=limit_file_size))
    assert result.status == 4
    assert "free space" in read_manifest_json(result.run_directory)["error"]
    assert (complete_run.parent / "latest").resolve() == complete_run.resolve()
    assert run_cli("verify", output_directory).status == 0
    assert list_staging_directories(output_directory) == []


def test_concurrent_runs_are_all_kept(tmp_path):
    job, output_directory = write_job(tmp_path), tmp_path / "out"
    processes = [start_cli("run", job, "--out", output_directory, *FAST_OPTIONS) for _ in range(4)]
    runs = {wait_for_exit(process).run_directory for process in processes}
    assert [read_manifest_json(run)["status"] for run in runs] == ["complete"] * 4
    newest_run = max(runs, key=lambda run: read_manifest_json(run)["started"])
    assert (output_directory / "job/latest").resolve() == newest_run.resolve()
    assert all(run.name in (output_directory / "index.html").read_text("utf-8") for run in runs)
    assert run_cli("verify", output_directory).status == 0
    assert list_staging_directories(output_directory) == []


def test_a_slow_run_does_not_replace_one_that_started_later(tmp_path, monkeypatch):
    job, write_reports, later_runs = write_job(tmp_path), pipeline.write_reports, []

    def run_again_then_write(*arguments):
        monkeypatch.undo()
        later_runs.append(run_job(job).run_directory)
        return write_reports(*arguments)

    monkeypatch.setattr(pipeline, "write_reports", run_again_then_write)
    assert run_job(job).status == 0
    assert (tmp_path / "out/job/latest").resolve() == later_runs[0].resolve()


def test_a_run_dated_in_the_future_does_not_hold_latest(tmp_path, monkeypatch):
    job = write_job(tmp_path)
    monkeypatch.setattr(runner, "get_timestamp", lambda: "2999-01-01T00:00:00.000000Z")
    assert run_job(job).run_directory.name.startswith("2999")
    monkeypatch.undo()
    assert run_job(job).run_directory.resolve() == (tmp_path / "out/job/latest").resolve()


def test_a_directory_named_latest_is_not_replaced(tmp_path):
    (tmp_path / "out/job/latest").mkdir(parents=True)
    (tmp_path / "out/job/latest/notes.txt").write_text("user data")
    result = run_job(write_job(tmp_path))
    assert result.status == 4
    assert "cannot update the symbolic link" in result.stderr
    assert (tmp_path / "out/job/latest/notes.txt").read_text() == "user data"
    assert run_cli("verify", result.run_directory).status == 0
