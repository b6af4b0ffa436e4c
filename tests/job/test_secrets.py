import sqlite3
from contextlib import closing

import polars as pl
import pytest

import procreg
from procreg.errors import JobError
from procreg.job.load import load_job
from procreg.job.overrides import Overrides
from tests.support.commands import SAMPLE_CSV, read_files, run_job

PASSWORD = "hunter2"


def write_database_job(tmp_path, url, extra_yaml=""):
    path = tmp_path / "job.yaml"
    path.write_text(f"data:\n  url: '{url}'\n  query: select * from t\nmodel: y =\n{extra_yaml}")
    return path


@pytest.mark.parametrize(
    ("url", "value", "name"),
    [
        ("postgresql://me:${p}@host/db", PASSWORD, "job"),
        ("postgresql://${p}@host/db", f"me:{PASSWORD}", "job"),
        ("postgresql://host/db?user=me&password=${p}", PASSWORD, "job"),
        ("postgresql://host/db?${p}", f"password={PASSWORD}", "job"),
        ("postgresql://${p}/db", f"me:{PASSWORD}@north", "job-north"),
        ("${p}", f"postgresql://me:{PASSWORD}@north/db", "job-postgresql%3A%2F%2Fnorth%2Fdb"),
        ("${p}", f"postgresql://north/db?password={PASSWORD}", "job-postgresql%3A%2F%2Fnorth%2Fdb"),
        ("postgresql://me:${env:PATH}@host:5432/${p}", "north", "job-north"),
    ],
)
def test_the_job_name_omits_credentials(tmp_path, url, value, name):
    loaded = load_job(write_database_job(tmp_path, url), Overrides({"p": value}))
    assert loaded.name == name
    assert PASSWORD not in f"{loaded.raw_keys} {loaded.job.params} {loaded.job.context.params}"


@pytest.mark.parametrize("extra_yaml", ["", "options: [misspelt]", "by: absent"])
def test_a_password_in_a_parameter_reaches_no_file(tmp_path, extra_yaml):
    database = sqlite3.connect(tmp_path / "lab.db")
    database.executescript("create table t (y real); insert into t values (1), (2)")
    database.close()
    path = write_database_job(tmp_path, "sqlite:///lab.db?password=${p}", extra_yaml)
    try:
        procreg.run(path, params={"p": PASSWORD}, out=tmp_path / "out", formats=["html"], plots=False)
    except JobError as error:
        assert extra_yaml and PASSWORD not in str(error)
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert any(file.name == "run.log" for file in files)
    assert not [file for file in files if PASSWORD in str(file) or PASSWORD.encode() in file.read_bytes()]


def test_a_password_cannot_be_used_elsewhere(tmp_path):
    with pytest.raises(JobError, match="holds a password"):
        load_job(
            write_database_job(tmp_path, "postgresql://me:${p}@host/db", "title: ${p}"), Overrides({"p": PASSWORD})
        )


@pytest.mark.parametrize(
    "data_yaml",
    [
        "data: ${env:ROOT}/a.csv",
        "data: ${env:ROOT}/*.csv",
        "data: ${env:ROOT}/absent.csv",
        "data: ${env:ROOT}/invalid.txt",
        "data: ${env:ROOT}/parquet",
        "data: ${env:ROOT}/a.csv\npredict: ${env:ROOT}/a.csv",
        "data: {url: 'sqlite:///${env:ROOT}/lab.db', query: select * from t}",
        "data: {tables: {t: '${env:ROOT}/a.csv'}, query: select * from t}",
        "data: {tables: {t: {url: 'sqlite:///${env:ROOT}/lab.db', query: select * from t}}, query: select * from t}",
    ],
)
def test_an_environment_value_in_a_path_reaches_no_file(tmp_path, monkeypatch, data_yaml):
    root = tmp_path / PASSWORD
    (root / "parquet").mkdir(parents=True)
    monkeypatch.setenv("ROOT", str(root))
    (root / "a.csv").write_text(f"Title\n{SAMPLE_CSV}")
    (root / "invalid.txt").write_text(f"{SAMPLE_CSV}6,?\n")
    pl.read_csv(SAMPLE_CSV.encode()).write_parquet(root / "parquet/a.parquet")
    with closing(sqlite3.connect(root / "lab.db")) as database:
        database.executescript("create table t (x, y); insert into t values (1, 2), (2, 3), (3, 7)")
    (tmp_path / "job.yaml").write_text(f"{data_yaml}\nmodel: y = x\n")
    result = run_job(tmp_path / "job.yaml")
    assert result.status == (2 if "absent" in data_yaml or "invalid" in data_yaml else 0), result.stderr
    assert "${env:ROOT}" in result.stderr
    files = read_files(tmp_path / "out")
    assert "index.html" in files
    assert [name for name, content in files.items() if PASSWORD.encode() in content] == []


def test_a_password_in_a_table_of_a_query_is_secret(tmp_path):
    table = {"url": "postgresql://me:${p}@host/db", "query": "select 1"}
    job = {"name": "job", "data": {"tables": {"t": table}, "query": "select * from t"}, "model": "y ="}
    assert load_job(job, Overrides({"p": PASSWORD})).job.params == {}
