import io
import os
import shutil
import signal

import pdfplumber
import pytest

from procreg.archive.staging import lock_archive
from tests.support.commands import (
    FAST_OPTIONS,
    SAMPLE_CSV,
    list_staging_directories,
    read_files,
    read_manifest_json,
    run_cli,
    start_cli,
    wait_for_exit,
    wait_until,
    write_job,
)

requires_posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")
FAILING_CHECK = "checks:\n  linear:\n    table: FitStatistics\n    require: RSquare >= 0.995\n"
REPRODUCIBLE_PREFIXES = ("report.", "results.json", "tables/", "inputs/")


def read_reproducible_files(directory):
    return {name: content for name, content in read_files(directory).items() if name.startswith(REPRODUCIBLE_PREFIXES)}


def wait_for_workers(process, worker_count):
    psutil = pytest.importorskip("psutil")

    def find_started_workers():
        workers = [
            child for child in psutil.Process(process.pid).children() if "spawn_main" in " ".join(child.cmdline())
        ]
        return len(workers) == worker_count and all(child.num_threads() > 1 for child in workers) and workers

    return wait_until(find_started_workers)


def has_exited(process):
    return not process.is_running() or process.status() == "zombie"


def test_a_batch_continues_after_a_failure_and_exits_with_its_highest_status(tmp_path):
    write_job(tmp_path, "a", extra_yaml=FAILING_CHECK)
    write_job(tmp_path, "b", model="y = z")
    write_job(tmp_path, "c", extra_yaml="optoins: [r]\n")
    write_job(tmp_path, "d", extra_yaml="title: ${site}\n").rename(tmp_path / "d.yml")
    (tmp_path / ".#a.yaml").write_text("an editor's leftover")
    result = run_cli("run", tmp_path, tmp_path / "a.yaml", "--out", tmp_path / "out", "--set", "site=x", *FAST_OPTIONS)
    manifests = [read_manifest_json(tmp_path / line) for line in result.stdout.splitlines()]
    assert result.status == 3
    assert [(manifest["name"], manifest["exit_status"]) for manifest in manifests] == [
        ("a", 3),
        ("b", 2),
        ("c", 2),
        ("d-x", 0),
    ]
    assert result.stderr.endswith("NOTE: 4 jobs: 1 done, 1 with a failed check (a), 2 failed (b, c).\n")
    assert (tmp_path / "out/index.html").read_text("utf-8").count("<section>") == 4


def test_two_jobs_with_one_name_are_both_refused(tmp_path):
    north, south = write_job(tmp_path / "north", "assay"), write_job(tmp_path / "south", "Assay")
    result = run_cli("run", north, south, write_job(tmp_path, "other"), "--out", tmp_path / "out", *FAST_OPTIONS)
    assert (result.status, result.stderr.count("Set a `name`")) == (2, 2)
    assert [read_manifest_json(tmp_path / line)["status"] for line in result.stdout.splitlines()] == [
        "failed",
        "failed",
        "complete",
    ]


def test_a_directory_without_jobs_is_refused(tmp_path):
    assert run_cli("run", tmp_path, "--out", tmp_path / "out").status == 2


def test_bytes_depend_on_neither_directory_locale_zone_nor_workers(tmp_path):
    first_directory, second_directory = tmp_path / "here", tmp_path / "far" / "away"
    write_job(
        first_directory,
        "a",
        extra_yaml="title: Assay µg/mL ≥ LOQ\nplots: [fit]\nreport: {formats: [html, pdf, text]}\n",
    )
    write_job(first_directory, "b", extra_yaml="plots: [fit]\nreport: {formats: html}\n", data=SAMPLE_CSV + "6,1\n")
    shutil.copytree(first_directory, second_directory)
    environment = os.environ | {"SOURCE_DATE_EPOCH": "1700000000"}
    serial_process = start_cli(
        "run", "a.yaml", cwd=first_directory, env=environment | {"TZ": "UTC", "LC_ALL": "C", "POLARS_MAX_THREADS": "1"}
    )
    parallel_process = start_cli(
        "run", second_directory, "-j", 2, "--out", second_directory / "outputs", env=environment | {"TZ": "Asia/Tokyo"}
    )
    assert [wait_for_exit(process).status for process in (serial_process, parallel_process)] == [0, 0]
    serial_files, parallel_files = (
        read_reproducible_files(first_directory / "outputs/a/latest"),
        read_reproducible_files(second_directory / "outputs/a/latest"),
    )
    assert {"report.pdf", "report.txt"} <= serial_files.keys()
    assert (
        pdfplumber.open(io.BytesIO(serial_files["report.pdf"])).metadata["CreationDate"].startswith("D:20231114221320")
    )
    assert [name for name in serial_files | parallel_files if serial_files.get(name) != parallel_files.get(name)] == []
    plots = [
        (second_directory / "outputs" / job / "latest/report.html").read_text("utf-8").split("base64,")[1][:9000]
        for job in "ab"
    ]
    assert plots[0] != plots[1]


@requires_posix
def test_a_killed_worker_fails_only_its_own_job(tmp_path):
    for name in "abc":
        write_job(tmp_path, name)
    with lock_archive(tmp_path / "out"):  # blocks every job at its start
        process = start_cli("run", tmp_path, "-j", 2, "--out", tmp_path / "out", *FAST_OPTIONS)
        wait_for_workers(process, 2)[0].kill()
    result = wait_for_exit(process)
    statuses = sorted(read_manifest_json(tmp_path / line)["status"] for line in result.stdout.splitlines())
    assert (result.status, statuses) == (4, ["complete", "complete", "failed"])
    assert "the process running this job was lost" in result.stderr
    assert (run_cli("verify", tmp_path / "out").status, list_staging_directories(tmp_path / "out")) == (0, [])


@requires_posix
@pytest.mark.parametrize("ctrl_c", [True, False], ids=["Ctrl-C", "kill -9"])
def test_workers_end_with_the_command(tmp_path, ctrl_c):
    for name in "abc":
        write_job(tmp_path, name)
    with lock_archive(tmp_path / "out"):
        process = start_cli("run", tmp_path, "-j", 2, "--out", tmp_path / "out", *FAST_OPTIONS)
        workers = wait_for_workers(process, 2)
        os.killpg(process.pid, signal.SIGINT) if ctrl_c else process.kill()
        wait_until(lambda: all(map(has_exited, workers)))
    result = wait_for_exit(process)
    assert (result.status, result.stdout) == (130 if ctrl_c else -9, "")
    assert "Traceback" not in result.stderr
