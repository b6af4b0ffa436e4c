"""`procreg prune`. test_atomicity.py interrupts it."""

import pytest

from procreg.archive.prune import RetentionPolicy, delete_runs, find_expired_runs
from tests.support.archives import clone_run
from tests.support.commands import list_staging_directories, read_files, run_cli, run_job, write_job


@pytest.fixture
def runs_by_age(tmp_path):
    """One job's runs, by their age in days."""
    run = run_job(write_job(tmp_path)).run_directory
    return {0: run} | {days: clone_run(run, days) for days in (1, 5, 20, 400)}


def point_latest_at(run):
    (run.parent / "latest").unlink()
    (run.parent / "latest").symlink_to(run.name)


@pytest.mark.parametrize("directory", ["out", "out/job"])
@pytest.mark.parametrize(
    ("options", "expected_ages"),
    [
        (["--keep-last", 2], [400, 20, 5]),
        (["--keep-last", 9], []),
        (["--keep-days", 10], [400, 20]),
        (["--keep-last", 4, "--keep-days", 2], [400]),
        (["--keep-last", 1, "--keep-days", 30], [400]),
        (["--keep-days", 0], [400, 20, 5, 1]),
    ],
)
def test_runs_that_no_rule_keeps_are_listed_and_then_deleted(tmp_path, runs_by_age, directory, options, expected_ages):
    files_before = read_files(tmp_path)
    listing = run_cli("prune", tmp_path / directory, *options)
    assert (listing.status, listing.stdout.splitlines()) == (0, [str(runs_by_age[age]) for age in expected_ages])
    assert read_files(tmp_path) == files_before

    assert run_cli("prune", tmp_path / directory, *options, "--apply").stdout == listing.stdout
    page = (tmp_path / "out/index.html").read_text("utf-8")
    for age, run in runs_by_age.items():
        assert run.exists() == (age not in expected_ages)
        assert not expected_ages or (run.name in page) == run.exists()
    assert list_staging_directories(tmp_path / "out") == []


def test_the_target_of_latest_and_the_newest_complete_run_are_kept(tmp_path, runs_by_age):
    failed_run = run_job(write_job(tmp_path, model="y = z")).run_directory
    point_latest_at(runs_by_age[400])
    run_cli("prune", tmp_path / "out", "--keep-last", 1, "--apply")
    assert set(failed_run.parent.glob("2*")) == {failed_run, runs_by_age[0], runs_by_age[400]}


def test_a_run_that_became_latest_after_the_listing_is_kept(tmp_path, runs_by_age):
    expired_runs = find_expired_runs(tmp_path / "out", RetentionPolicy(keep_last=3))
    point_latest_at(runs_by_age[20])
    assert delete_runs(expired_runs) == [runs_by_age[400]]


def test_runs_of_the_same_second_are_ordered_by_their_manifests(tmp_path):
    job = write_job(tmp_path)
    runs = [run_job(job).run_directory for _ in range(6)]
    assert run_cli("prune", tmp_path / "out", "--keep-last", 2).stdout.splitlines() == list(map(str, runs[:4]))


def test_a_renamed_run_is_never_deleted(tmp_path, runs_by_age):
    renamed_run = runs_by_age[400].rename(tmp_path / "out/job/submitted")
    run_cli("prune", tmp_path / "out", "--keep-last", 1, "--apply")
    assert run_cli("verify", renamed_run).status == 0


@pytest.mark.parametrize(
    ("directory", "options"),
    [("out", []), ("out", ["--keep-last", "-1"]), ("out", ["--keep-days", "nan"]), ("out/jbo", ["--keep-last", 1])],
)
def test_an_invalid_command_deletes_nothing(tmp_path, runs_by_age, directory, options):
    result = run_cli("prune", tmp_path / directory, *options, "--apply")
    assert (result.status, result.stderr.count("ERROR:")) == (2, 1)
    assert all(run.exists() for run in runs_by_age.values())
