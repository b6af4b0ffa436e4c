"""Resolving a `path` to files."""

import pytest

from procreg.data.readers import FILE_READERS
from tests.support.readers import assert_contains, get_error_message, read_source


def write_csv(path, x):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"x,y\n{x},2\n")


@pytest.mark.parametrize("pattern", ["*/tables/t.csv", "**/t.csv"])
@pytest.mark.parametrize("link_name", ["latest", "0-sorts-first"])
def test_glob_reads_a_linked_directory_once(tmp_path, pattern, link_name):
    for run_number in (1, 2):
        write_csv(tmp_path / f"run{run_number}/tables/t.csv", run_number)
    (tmp_path / link_name).symlink_to("run2")
    result = read_source(str(tmp_path / pattern))
    assert result["x"] == [1, 2]
    assert list(result.source.hashes) == [f"{tmp_path}/run{run_number}/tables/t.csv" for run_number in (1, 2)]
    assert read_source(f"{tmp_path}/{link_name}/*/t.csv")["x"] == [2]


def test_glob_reads_a_linked_file_once(tmp_path):
    write_csv(tmp_path / "monday.csv", 1)
    (tmp_path / "current.csv").symlink_to("monday.csv")
    assert read_source(f"{tmp_path}/*.csv")["x"] == [1]


def test_glob_reads_each_link_into_a_content_store(tmp_path):
    write_csv(tmp_path / "store/object", 1)
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).symlink_to("store/object")
    assert read_source(f"{tmp_path}/*.csv")["x"] == [1, 1]


def test_names_and_errors_mask_environment_values(tmp_path, monkeypatch):
    write_csv(tmp_path / "Zebra/a.csv", 1)
    (tmp_path / "Zebra/bad.parquet").write_text("not Parquet")
    monkeypatch.setenv("ROOT", str(tmp_path / "Zebra"))
    monkeypatch.setenv("MISSPELLED", str(tmp_path / "Zebru"))
    assert list(read_source("${env:ROOT}/*.csv").source.hashes) == ["${env:ROOT}/a.csv"]
    sqlite_data = {"url": "sqlite:///${env:ROOT}/none.db", "query": "select 1"}
    for data in ("${env:MISSPELLED}", "${env:ROOT}/*", "${env:ROOT}/bad.parquet", sqlite_data):
        message = get_error_message(data)
        assert "${env:" in message and "Zebr" not in message


@pytest.mark.parametrize("suffix", [suffixes[0] for suffixes in FILE_READERS])
@pytest.mark.parametrize("content", [b"", b"x,y\n1,2\n" * 100], ids=["empty", "text"])
def test_file_of_another_format_is_an_error_that_names_it(csv, suffix, content):
    assert_contains(get_error_message(csv(content, f"a{suffix}")), f"a{suffix}")
