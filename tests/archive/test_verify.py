"""`procreg verify`, without `--rerun` and signatures."""

import json
import shutil

import pytest

from procreg.archive.checksums import find_checksum_mismatches, write_checksums
from procreg.archive.manifest import MAX_FORMAT
from tests.support.archives import rewrite_manifest
from tests.support.commands import read_files, read_manifest_json, run_cli, run_job, write_job


@pytest.fixture
def run(tmp_path):
    return run_job(write_job(tmp_path, extra_yaml="options: [r]\n")).run_directory


def test_one_changed_byte_in_any_file_is_found(run):
    for name, content in read_files(run).items():
        middle = len(content) // 2
        (run / name).write_bytes(content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :])
        result = run_cli("verify", run, "--rerun")
        assert result.status == 3, name
        assert name == "SHA256SUMS" or f"{name} has changed" in result.stdout
        (run / name).write_bytes(content)
    assert run_cli("verify", run).status == 0


def test_every_byte_of_the_checksums_counts(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name)
    write_checksums(tmp_path)
    content = (tmp_path / "SHA256SUMS").read_bytes()
    for index, byte in enumerate(content):
        for replacement in {byte ^ 0x20, *b"\n\r *\xff"} - {byte}:
            (tmp_path / "SHA256SUMS").write_bytes(content[:index] + bytes([replacement]) + content[index + 1 :])
            assert find_checksum_mismatches(tmp_path), (index, replacement)


def test_missing_and_added_files_are_named(run):
    (run / "tables/ANOVA.csv").rename(run / "tables/.notes")
    result = run_cli("verify", run.parent / "latest")
    assert result.status == 3
    assert "tables/ANOVA.csv is missing" in result.stdout
    assert "tables/.notes was added" in result.stdout


def test_file_manager_metadata_is_ignored(run):
    for name in (".DS_Store", "tables/.DS_Store", "tables/._ANOVA.csv", "Thumbs.db", "../.DS_Store"):
        (run / name).write_bytes(b"\0\5\26\7")
    assert run_cli("verify", run.parent, "--rerun").status == 0


@pytest.mark.parametrize("target", [".", "latest"])
def test_an_edited_manifest_no_longer_matches_the_directory_name(run, target):
    (run / "manifest.json").write_text(json.dumps(read_manifest_json(run) | {"warnings": 1}))
    write_checksums(run)
    result = run_cli("verify", run.parent / target)
    assert result.status == 3
    assert f"and the directory is {run.name}" in result.stdout


@pytest.mark.parametrize("target", ["out", "out/job", "out/job/latest"])
def test_a_dangling_latest_link_fails(tmp_path, run, target):
    shutil.rmtree(run)
    result = run_cli("verify", tmp_path / target, "--quiet")
    assert result.status == 3
    assert "latest: FAILED: the link points at " in result.stdout


@pytest.mark.parametrize("deleted_names", [["SHA256SUMS"], ["manifest.json"], ["SHA256SUMS", "manifest.json"]])
def test_a_run_without_its_metadata_is_still_found(run, deleted_names):
    for name in deleted_names:
        (run / name).unlink()
    result = run_cli("verify", run.parent.parent)
    assert result.status == 3
    assert f"{deleted_names[0]} is missing" in result.stdout


def test_an_archive_is_verified_run_by_run(tmp_path, run):
    failed_run = run_job(write_job(tmp_path, "bad", model="y = z")).run_directory
    result = run_cli("verify", tmp_path / "out", "--rerun")
    assert result.status == 0
    assert [line.partition(": ")[0] for line in result.stdout.splitlines()] == [str(failed_run), str(run)]
    assert run_cli("verify", tmp_path / "out", "--quiet").stdout == ""


def test_a_directory_without_runs_does_not_pass(tmp_path):
    result = run_cli("verify", tmp_path)
    assert result.status == 2
    assert "there is no run here" in result.stderr


def test_a_newer_format_is_rejected(run):
    result = run_cli("verify", rewrite_manifest(run, format=MAX_FORMAT + 1), "--rerun")
    assert result.status == 2
    assert "Upgrade procreg" in result.stderr
