"""SQLite, and the PostgreSQL and MariaDB servers that PROCREG_TEST_POSTGRES and PROCREG_TEST_MARIADB name."""

import datetime as dt
import os
import socket
import sqlite3
import traceback
import uuid
from contextlib import closing

import numpy as np
import polars as pl
import pytest
import sqlalchemy

import procreg
from procreg.data.readers import database, open_source
from procreg.errors import DataError, MachineError, ProcregError
from procreg.log import Log
from tests.support.readers import DATE, LABEL, NUMBER, assert_contains, get_error_message, load_data_spec, read_source

SETUP_STATEMENTS = [
    "create table t (site text, day date, x integer, y double precision)",
    "insert into t values ('007', '2026-01-05', 1, 2.5), ('7', '2026-02-05', 2, 4), ('o''k', '2026-03-05', 10, null)",
]


@pytest.fixture
def sqlite_url(tmp_path):
    with closing(sqlite3.connect(tmp_path / "lab.db")) as connection:
        connection.executescript(";".join(SETUP_STATEMENTS))
    return f"sqlite:///{tmp_path}/lab.db"


@pytest.fixture
def mariadb():
    """A connection to a new database, and its URL."""
    if not (server_url := os.environ.get("PROCREG_TEST_MARIADB")):
        pytest.skip("PROCREG_TEST_MARIADB holds no URL")
    name = f"test_{uuid.uuid4().hex}"
    url = sqlalchemy.make_url(server_url)
    engine = sqlalchemy.create_engine(
        url.set(drivername="mariadb+pymysql"), isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool
    )
    with engine.connect() as connection:
        connection.exec_driver_sql(f"create database {name}")
        connection.exec_driver_sql(f"use {name}")
        yield connection, url.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"drop database {name}")


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def url(request):
    if request.param == "sqlite":
        return request.getfixturevalue("sqlite_url")
    connection, url = request.getfixturevalue(request.param)
    for statement in SETUP_STATEMENTS:
        connection.exec_driver_sql(statement)
    return url


@pytest.mark.parametrize(
    ("condition", "value", "expected"),
    [
        ("site = :p", "007", [1]),
        ("site = :P", "7", [2]),
        ("site = :p", "o'k", [10]),
        ("site = :p", "' or 1=1; drop table t --", []),
        ("site = :p", "\\' or 1=1 -- :q %s", []),
        ("x + 0 > :p", 2, [10]),
        ("1 -:p = x", -1, [2]),
        ("y * :p > 1.5", 0.5, [2]),
        ("day >= :p", "2026-02-05", [2, 10]),
        ("day >= :p", dt.date(2026, 2, 5), [2, 10]),
        ("(:p is null or site = :p)", "7", [2]),
        ("(x > 1) = :p", True, [2, 10]),
        ("site like '%7' and site <> ':q;' /* :r */ and x = :p; -- it's :s", 1, [1]),
    ],
)
def test_parameters_are_bound(url, condition, value, expected):
    data = {"url": url, "query": f"select * from t where {condition}"}
    assert read_source(data, params={"p": value})["x"] == expected


@pytest.mark.parametrize(("yaml_value", "expected"), [("'2024'", "text"), ("2024", "integer"), ("0.50", "real")])
def test_parameter_keeps_its_yaml_type(sqlite_url, tmp_path, yaml_value, expected):
    data = {"url": sqlite_url, "query": "select x, y, typeof(:p) as type from t"}
    (tmp_path / "job.yaml").write_text(f"params: {{p: {yaml_value}}}\ndata: {data}\nby: type\nmodel: y = x\n")
    assert procreg.analyze(tmp_path / "job.yaml").tables["NObs"]["type"].to_list() == [expected]


@pytest.mark.parametrize(
    ("query", "expected_text"),
    [
        ("delete from t", "may only read"),
        ("select 1; delete from t", "several statements"),
        ("with old as (select 1) delete from t returning x, y", "refused the `query`"),
        ("with gone as (delete from t returning *) select * from gone", "refused the `query`"),
        ("select * into other from t", "the `query`"),
        ("select * from t where site = '${p}'", "Write :p"),
        ("select * from t where site = :q", "no parameter 'q'"),
        ("select * from nowhere", "nowhere"),
        ("select x, y, x from t", "duplicate"),
    ],
)
def test_invalid_query_is_rejected_and_changes_nothing(url, query, expected_text):
    assert_contains(get_error_message({"url": url, "query": query}, params={"p": "7"}), expected_text)
    assert read_source({"url": url, "query": "select * from t"})["x"] == [1, 2, 10]


def test_function_cannot_write(postgres):
    connection, url = postgres
    connection.exec_driver_sql("create sequence counter")
    assert_contains(get_error_message({"url": url, "query": "select nextval('counter') as x, 1 as y"}), "read-only")


def test_postgresql_types(postgres_url):
    query = """select 0.1::numeric as x, true as y, :p::date as day, '2026-01-05 12:00+02'::timestamptz as at,
        12345678901234567891::numeric as lot, 2.50::numeric as dose"""
    kinds = {"x": NUMBER, "y": NUMBER, "day": DATE, "at": DATE, "lot": LABEL, "dose": LABEL}
    row = (1, 0.1, 1, dt.date(2026, 3, 4), dt.datetime(2026, 1, 5, 10), "12345678901234567891", 2.5)
    assert read_source({"url": postgres_url, "query": query}, kinds, params={"p": "2026-03-04"}).frame.rows() == [row]


def test_types_come_from_all_rows(url, monkeypatch):
    monkeypatch.setattr(database, "CHUNK_CELLS", 300)
    query = """with recursive m(i) as (select 1 union all select i + 1 from m where i < 750),
        n(i) as (select i from m union all select i + 750 from m)
        select i as x, case when i = 1500 then 2.6 else 1 end as y, case when i > 1400 then i end as lot
        from n order by i"""
    result = read_source({"url": url, "query": query}, {"x": NUMBER, "y": NUMBER, "lot": LABEL})
    assert result.frame.rows() == [(i, i, 2.6 if i == 1500 else 1, i if i > 1400 else None) for i in range(1, 1501)]


def test_text_in_a_sqlite_number_column(sqlite_url):
    data = {"url": sqlite_url, "query": "select x, coalesce(y, '<LOQ') as y from t"}
    assert_contains(get_error_message(data), "row 3, column 'y'", "missing: ['<LOQ']")
    assert read_source(data | {"missing": "<LOQ"})["y"] == [2.5, 4, None]


def test_missing_sqlite_file_is_not_created(tmp_path):
    assert_contains(get_error_message({"url": f"sqlite:///{tmp_path}/none.db", "query": "select 1"}), "no database")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def closed_port():
    """A port that this test holds and does not listen on."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket.getsockname()[1]


def capture_error(data):
    with pytest.raises(ProcregError) as caught:
        read_source(data)
    error, error_text = caught.value, []
    while error:  # a traceback leaves out a suppressed context, but a crash reporter may not
        error_text += [repr(error), *traceback.format_exception_only(error)]
        error = error.__cause__ or error.__context__
    return caught.value, "".join(error_text)


@pytest.mark.parametrize("from_environment", [False, True])
@pytest.mark.parametrize(
    "form",
    [
        "postgresql://u:Zebra9Quokka@{server}/db",
        "postgres://u:Zebra@Quokka@{server}/db",
        "postgresql://u:Zebra%40Quokka@{server}/db?sslmode=disable",
        "postgresql://u:Zebra/:#Quokka@{server}/db",
        "postgresql://u:Zebra?a=Quokka@{server}/db",
        "postgresql://u@{server}/db?password=Zebra@Quokka",
        "postgresql://{server}/db?user=u&password=Zebra%26Quokka&sslpassword=Quokka",
        "postgresql://u@{server}/db?PWD=Zebra9Quokka",
        "postgresql://u@{server}/db&password=Zebra9Quokka",
        "postgresql://u:Zebra9Quokka/db",
        "postgresql:/u:Zebra9Quokka@{server}/db",
        "nosuchdatabase://u:Zebra9Quokka@{server}/db",
        "postgresql+pg8000://u:Zebra9Quokka@{server}/db",
        "jdbc:postgresql://{server}/db?password=Zebra9Quokka",
        "host=127.0.0.1 password=Zebra9Quokka",
        "sqlite+pysqlcipher://:Zebra9Quokka@/lab.db",
    ],
)
def test_no_error_shows_a_password(form, from_environment, closed_port, monkeypatch):
    url = form.format(server=f"127.0.0.1:{closed_port}")
    monkeypatch.setenv("WAREHOUSE", url)
    _, error_text = capture_error({"url": "${env:WAREHOUSE}" if from_environment else url, "query": "select 1"})
    assert "Zebra" not in error_text and "Quokka" not in error_text


def test_url_passed_as_a_path_is_not_shown():
    assert "Zebra" not in capture_error("postgresql://u:Zebra@host/db")[1]


def test_unreachable_server_is_a_machine_error(closed_port):
    error, error_text = capture_error({"url": f"postgresql://u:pw@127.0.0.1:{closed_port}/db", "query": "select 1"})
    assert isinstance(error, MachineError)
    assert_contains(error_text, f"cannot reach postgresql://u@127.0.0.1:{closed_port}/db")


@pytest.mark.parametrize("as_option", [False, True])
def test_real_password_appears_in_no_message(postgres_url, as_option):
    def build_url(password):
        url = server_url._replace(password=None).update_query_dict({"password": password})
        return (url if as_option else server_url.set(password=password)).render_as_string(hide_password=False)

    server_url = sqlalchemy.make_url(postgres_url)
    assert server_url.password, "PROCREG_TEST_POSTGRES must name a server that asks for a password"
    url = build_url(server_url.password)
    result = read_source({"url": url, "query": "select 1 as x, '-' as y", "missing": "-"})
    assert result.source.name in result.log.text
    assert server_url.password not in result.log.text
    assert server_url.password not in capture_error({"url": url, "query": "select nothing"})[1]
    error, error_text = capture_error({"url": build_url("Zebra"), "query": "select 1"})
    assert isinstance(error, DataError)
    assert "authentication failed" in error_text and "Zebra" not in error_text


def test_postgresql_zoned_timestamp_is_in_utc(postgres_url):
    url = sqlalchemy.make_url(postgres_url).update_query_dict({"options": "-c timezone=America/New_York"})
    data = {"url": url.render_as_string(hide_password=False), "query": "select timestamptz '2026-01-01 21:00-05' as t"}
    assert read_source(data, {"t": DATE})["t"] == [dt.datetime(2026, 1, 2, 2)]


def test_label_column_of_mixed_types_keeps_long_integers_distinct(sqlite_url, monkeypatch):
    monkeypatch.setattr(database, "SAMPLE_ROW_COUNT", 2)
    query = f"select {2**60} as lot union all select {2**60 + 1} union all select 7.0 union all select 2.5"
    labels = read_source({"url": sqlite_url, "query": query}, {"lot": LABEL})["lot"]
    assert labels == [str(2**60), str(2**60 + 1), "7", "2.5"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("$$it's :q; ok$$", "it's :q; ok"),
        ("$a$ $$:q$a$", "$$:q"),
        ("""$j${"a": 1}$j$""", '{"a": 1}'),
        (r"E'it\'s :q;'", "it's :q;"),
        (r"'\' || :p", r"\text"),
        ("/* /* :q */ ; ' */ concat(:p, '%')", "text%"),
    ],
)
def test_postgresql_quoting(postgres_url, expression, expected):
    data = {"url": postgres_url, "query": f"select {expression} as t"}
    assert read_source(data, {"t": LABEL}, params={"p": "text"})["t"] == [expected]


def test_postgresql_type_mismatch_advises_quoting_the_parameter(postgres_url):
    data = {"url": postgres_url, "query": "select 1 as x, 2 as y where '7'::text = :lot"}
    assert_contains(get_error_message(data, params={"lot": 7}), "(lot)", "quote its value")


@pytest.mark.parametrize(
    ("select_list", "expected"),
    [
        (r"concat('it\'s :q; ', :p) as t", "it's :q; text"),
        (r'"say \":q;" as t', 'say ":q;'),
        ("# it's :q;\n :p as t", "text"),
        ("1 as `:q;'`, concat(1--1, :p) as t", "2text"),
    ],
)
def test_mariadb_quoting(mariadb, select_list, expected):
    data = {"url": mariadb[1], "query": f"select {select_list}"}
    assert read_source(data, {"t": LABEL}, params={"p": "text"})["t"] == [expected]


def test_mariadb_ambiguous_dates_lose_no_rows(mariadb, monkeypatch):
    """Only the last row shows that the day comes first, so the column is read twice."""
    monkeypatch.setattr(database, "CHUNK_CELLS", 600)
    query = "select seq as x, if(seq < 3000, '01/02/2026', '13/02/2026') as day from seq_1_to_3000"
    result = read_source({"url": mariadb[1], "query": query}, {"x": NUMBER, "day": DATE})
    assert result["x"] == list(range(1, 3001))
    assert result.frame["day"].cast(pl.Date).unique(maintain_order=True).dt.day().to_list() == [1, 13]


@pytest.mark.parametrize(
    "query",
    [
        "select * from f order by i desc",
        "select * from f order by i desc limit 2; # comment",
        "select i, max(y) as y from f group by i order by i desc -- comment",
        "(select * from f order by i desc limit 2)",
        "with w(i, y) as (select * from f order by i limit 5) select * from w order by i desc",
        "select * from f union select * from f order by i desc limit 2",
    ],
)
def test_mariadb_float_is_not_rounded_and_rows_keep_their_order(mariadb, query):
    connection, url = mariadb
    connection.exec_driver_sql("create table f (i integer, y float)")
    connection.exec_driver_sql("insert into f values (1, 1234567.5), (2, 0.3)")
    assert read_source({"url": url, "query": query}, {"y": NUMBER})["y"] == [float(np.float32(0.3)), 1234567.5]
    assert read_source({"url": url, "query": query}, {"y": LABEL}).frame["y"].dtype == pl.Float32


def test_mariadb_float_and_long_integer_compare_as_stored(mariadb):
    connection, url = mariadb
    rows = f"select cast(seq / 10 as float) as x, seq * seq as y, {2**63} + seq as lot from seq_1_to_7"
    connection.exec_driver_sql(f"create table f (x float, y integer, lot bigint unsigned) {rows}")
    data = {"url": url, "query": "select * from f"}
    job = {"data": data, "where": f"x <= 0.6 and lot <> {2**63 + 2}", "model": "y = x"}
    assert procreg.analyze(job).tables["NObs"]["NObsUsed"].to_list() == [5]


def test_mariadb_timestamp_is_in_utc(mariadb):
    connection, url = mariadb
    connection.exec_driver_sql("create table s (t timestamp, local_t datetime)")
    connection.exec_driver_sql("set time_zone = '-05:00'")
    connection.exec_driver_sql("insert into s values ('2026-01-01 21:00', '2026-01-01 21:00')")
    data = {"url": f"{url}?init_command=set+time_zone='-08:00'", "query": "select * from s"}
    rows = read_source(data, {"t": DATE, "local_t": DATE}).frame.rows()
    assert rows == [(1, dt.datetime(2026, 1, 2, 2), dt.datetime(2026, 1, 1, 21))]


def test_mariadb_server_limits_drop_no_rows_silently(mariadb):
    query = "with recursive n(x) as (select 1 union all select x + 1 from n where x < 20) select x, 1 as y from n"
    data = {"url": f"{mariadb[1]}?init_command=set+sql_select_limit=5", "query": query}
    assert len(read_source(data).frame) == 20
    data["url"] = f"{mariadb[1]}?init_command=set+max_recursive_iterations=5"
    assert_contains(get_error_message(data), "incomplete", "max_recursive_iterations")


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_mariadb_lost_connection_is_one_machine_error(mariadb, caplog):
    connection, url = mariadb
    spec = load_data_spec({"url": url, "query": "select seq as x, repeat('y', 1000) as y from seq_1_to_100000"})
    with pytest.raises(MachineError, match="cannot reach"), open_source(spec, ["x"], Log()) as source:
        find_reader = "select id from information_schema.processlist where db = database() and id <> connection_id()"
        connection.exec_driver_sql(f"kill {connection.exec_driver_sql(find_reader).scalar_one()}")
        list(source.read_batches({"x": NUMBER}))
    assert caplog.records == []


def test_mariadb_function_cannot_write(mariadb):
    connection, url = mariadb
    connection.exec_driver_sql("create sequence counter")
    assert_contains(get_error_message({"url": url, "query": "select nextval(counter) as x, 1 as y"}), "READ ONLY")


def test_mariadb_wrong_password_is_a_data_error(mariadb):
    url = sqlalchemy.make_url(mariadb[1]).set(password="Zebra").render_as_string(hide_password=False)
    error, error_text = capture_error({"url": url, "query": "select 1"})
    assert isinstance(error, DataError)
    assert "Access denied" in error_text and "Zebra" not in error_text
