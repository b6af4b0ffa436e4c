"""The rows that DATA steps, PROC SQL and other procedures make, against values worked out from SAS's rules."""

import duckdb
import pandas as pd
import pyreadstat
import pytest

from procreg.errors import JobError
from procreg.sas.emit.duckdb_writer import RESERVED_WORDS

FILES = {
    "a.csv": "k,g,x,day\n1,u,10,2020-01-31\n1,qv,.,2020-03-15\n.,u,30,2021-12-01\n2,u,20,2020-02-29\n2,,60,\n",
    "b.csv": "k,w\n.,5\n1,6\n3,7\n",
}
IMPORTS = "proc import datafile='a.csv' out=a dbms=csv; proc import datafile='b.csv' out=b dbms=csv; run;"
N = None


def get_column(rows):
    return [value for (value,) in rows]


@pytest.mark.parametrize(
    ("query", "names", "expected"),
    [
        ("select x, w from a join b on a.k = b.k order by x", "x w", [(N, 6), (10, 6), (30, 5)]),
        ("select x, w from a, b where a.k < b.k and w = 6 order by 1", "x w", [(30, 6)]),
        (
            "select b.*, a.k from a right join b on a.k = b.k where x is missing order by 2 desc",
            "k w",
            [(3, 7), (1, 6)],
        ),
        (
            "select k, count(*) as c, n(x) as m, sum(x > 15) as s from a group by k",
            "k c m s",
            [(N, 1, 1, 1), (1, 2, 1, 0), (2, 2, 2, 2)],
        ),
        ("select x from a group by k having x = max(x) order by x descending", "x", [(60,), (30,), (10,)]),
        ("select x / sum(x) as s from a where k ne 2", "s", [(0.25,), (N,), (0.75,)]),
        ("select year(day) as y, count(distinct g) as c from a group by y", "y c", [(N, 0), (2020, 2), (2021, 1)]),
        ("select distinct k from a", "k", [(N,), (1,), (2,)]),
        ("select x from a where k in (select k from b) and x > (select min(w) from b)", "x", [(10,), (30,)]),
        ("select x from a where k not in (select k from b) and g not like 'u%'", "x", [(60,)]),
        ("select x from a where 15 <= x < 60 and x not between 35 and 25", "x", [(20,)]),
        (
            "select log(x - 20) as l, 1 / (x - 20) as r, (20 - x) ** 0.5 as s from a(firstobs=4 obs=4)",
            "l r s",
            [(N, N, 0)],
        ),
        ("select m from (select k, median(x) as m format=8.2 'Median' from a group by k) where k = 2", "m", [(40,)]),
        ("select case g when 'u' then 1 when '' then 2 end as c from a(where=(k))", "c", [(1,), (N,), (1,), (2,)]),
        ("select k from a union select w from b(obs=1)", "k", [(N,), (1,), (2,), (5,)]),
    ],
)
def test_sql(compute_rows, query, names, expected):
    assert compute_rows(f"{IMPORTS} proc sql; create table t as {query}; quit;", names, FILES) == expected


def test_sql_on_files_that_are_absent_at_import(compute_rows):
    program = f"{IMPORTS} proc sql; create table t as select *, x + w as s from a join b on a.k = b.k order by x; quit;"
    assert compute_rows(program, "k w s", late_files=FILES) == [(1, 6, N), (1, 6, 16), (N, 5, 35)]


@pytest.mark.parametrize(
    ("step", "names", "expected"),
    [
        (
            "proc means data=a; class k; var x; output out=t n=n sum=s;",
            "k _type_ _freq_ n s",
            [(N, 0, 4, 3, 90), (1, 1, 2, 1, 10), (2, 1, 2, 2, 80)],
        ),
        ("proc means data=a; var x; output out=t;", "x", [(4,), (10,), (60,), (30,), ((1400 / 3) ** 0.5,)]),
        (
            "proc summary data=a nway missing; class k; output out=t q1(x)=q range(x)=r;",
            "q r",
            [(30, 0), (10, 0), (20, 40)],
        ),
        ("proc means data=a; var x; output p25=a p90=b css=c nmiss=d;", "a b c d", [(15, 60, 1400, 1)]),
        ("proc standard data=a mean=1 replace out=t; var x;", "x", [(-19,), (1,), (1,), (-9,), (31,)]),
        ("proc rank data=a descending out=t; var k; ranks r;", "r", [(3.5,), (3.5,), (N,), (1.5,), (1.5,)]),
        ("proc sort data=a nodupkey; by descending k;", "x", [(20,), (10,), (30,)]),
        ("proc sort data=a(keep=k) noduprecs out=t; by k;", "k", [(N,), (1,), (2,)]),
        ("proc append base=t data=b(obs=1); proc append base=t data=a(obs=1) force;", "k w", [(N, 5), (1, N)]),
        ("proc glm data=a(obs=1); model x = k; output out=t p=p; quit;", "x", [(10,)]),
        ("proc logistic data=a; where x < 20; model k(event='1') = x; output out=t p=p;", "x", [(10,), (N,)]),
        ("proc princomp data=a(obs=1) out=t; var x k;", "x", [(10,)]),
        ("proc sql; delete from b where k < 2; quit;", "w", [(7,)]),
    ],
)
def test_procedures(compute_rows, step, names, expected):
    assert compute_rows(f"{IMPORTS} {step} run;", names, FILES) == [pytest.approx(row) for row in expected]


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("if x > 15 then v = lag(x);", [N, N, N, 30, 20]),
        ("retain; if k = 1 then v = x + 1; if k = 2 then v = sum(v, x);", [11, N, N, 20, 80]),
        ("v = day - intnx('qtr', day, -1, 'end');", [31, 75, 62, 60, N]),
        ("v = day(intnx('month', day, 1, 'same')) + 100 * weekday(day);", [629, 115, 401, 729, N]),
        ("v = intck('year', mdy(12, 31, 2018 + k), day + 1);", [1, 1, N, 0, N]),
        ("v = round(x * 1.005 / 10, 0.01) + lag(0);", [N, N, 3.02, 2.01, 6.03]),
        ("v = month(input(put(20200000 + x * 20 + 1, 8.), yymmdd8.));", [2, N, 6, 4, 12]),
        ("v = index(g, 'v') + (substr(g, 2) = ' ');", [1, 2, 1, 1, 1]),
        ("length v 3; v = x;", [10, N, 30, 20, 60]),
    ],
)
def test_data_step(compute_rows, statements, expected):
    rows = compute_rows(f"{IMPORTS} data t; set a; {statements} run;", "v", FILES)
    assert get_column(rows) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("do v = 1 to 2 by 0.5, 7 while (v < 9); output; end;", [1, 1.5, 2, 7]),
        ("input n @; do i = 1 to n; input v @; output; end; cards;\n2 5 6\n1 7\n;", [5, 6, 7]),
        ("input t $ @; if t = 'a' then input v; else delete; cards;\na 1\nb 2\na 3\n;", [1, 3]),
        ("input x n; do i = 1 to n; v = x; output; end; cards;\n4 2\n5 1\n;", [4, 4, 5]),
        ("do i = 1 to 2; if i = 2 then g = 'ab'; else g = 'abc'; v = g = 'ab'; output; end;", [1, 1]),
        ("input (x1-x2 v) (2*1. 2.); cards;\n1234\n5678\n;", [34, 78]),
        ("input #2 v #1 x #3; cards;\n1\n2\n3\n4\n5\n6\n;", [2, 5]),
        ("input x; v = missing(x) + (x > .z); cards;\n.R\n3\n;", [1, 1]),
    ],
)
def test_steps_that_are_run_at_import(compute_rows, step, expected):
    assert get_column(compute_rows(f"data t; {step} run;", "v")) == expected


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("proc sort data=a; by k; data t; merge a b; by k; w = w * 2; v = w;", "would apply the assignment to w"),
        ("data t; set a; length v 4; v = x / 7;", "would round v"),
        ("data t; set a; v = mdy(1, 1, x) - day;", "two-digit year"),
        ("data t; set a; v = 1; proc standard std=1; var v;", "constant in a group"),
    ],
)
def test_the_job_stops_where_only_the_data_can_tell(compute_rows, program, message):
    with pytest.raises(JobError, match=message):
        compute_rows(f"{IMPORTS} {program} run;", "v", FILES)


def test_a_blank_record_is_a_row(compute_rows):
    program = "proc import datafile='c.csv' out=c; data t; set c; v = _n_;"
    assert get_column(compute_rows(program, "v", {"c.csv": "x,y\n1,2\n,\n\n4,5\n"})) == [1, 2, 3, 4]


def test_adjacent_delimiters_are_one_without_dsd(compute_rows):
    program, files = "data t; infile 'c.csv' dlm=','; input x v;", {"c.csv": "1,,2\n,3,4\n"}
    assert compute_rows(program, "x v", files) == compute_rows(program, "x v", late_files=files) == [(1, 2), (3, 4)]


def test_by_groups_follow_the_format(translate):
    rows = "".join(f"{level} {x} {x * round(level)}\n" for level in (1.8, 2.2, 3.1) for x in (1, 2, level))
    program = f"data a; input level x y; format level 3.; cards;\n{rows};\nproc reg; by level; model y = x;"
    assert translate(program).run_job()["NObs"]["NObsUsed"].to_list() == [6, 3]


def test_by_groups_are_numbers_however_the_file_writes_them(translate):
    files = {"a.csv": "g,y\n1,2\n1.0,3\n01,5\n2,4\n2,6\n"}
    outcome = translate("proc reg data=a; by g; model y = ;", files, a="a.csv")
    assert outcome.run_job()["NObs"]["NObsUsed"].to_list() == [3, 2]


def test_a_stored_format_groups_too(translate, tmp_path):
    rows = pd.DataFrame({"day": [0.0, 9, 20, 40, 45, 50], "x": [1.0, 2, 4] * 2, "y": [1.0, 3, 4, 2, 2, 5]})
    pyreadstat.write_xport(rows, tmp_path / "a.xpt", variable_format={"day": "MONYY7."})
    outcome = translate(
        "proc reg data=a; by day; model y = x;", {"a.xpt": (tmp_path / "a.xpt").read_bytes()}, a="a.xpt"
    )
    assert outcome.run_job()["NObs"]["NObsUsed"].to_list() == [3, 3]


def test_a_comparison_with_a_dot_forbids_special_missing_values_in_a_sas_file(translate):
    program = """libname l '.'; data a; set l.a; copy = x; if copy = . or missing(z) then y = 0; else y = 1;
        proc reg; model y = z;"""
    assert translate(program).job["data"]["forbid_special_missing"] == ["x"]


def test_output_without_a_name_becomes_the_last_data_set(compute_rows):
    program = f"{IMPORTS} proc reg data=a; where k = 2; model x = ; output r=r; quit;"
    assert compute_rows(program, "x r", FILES) == [pytest.approx((20, -20)), pytest.approx((60, 20))]


def test_output_is_of_the_rows_that_all_models_can_use(compute_rows):
    program = f"""{IMPORTS} data a; set a; weight = 2 * x; proc reg; model weight = ; output out=t p=fitted;
        model x = k; quit;"""
    assert compute_rows(program, "weight fitted", FILES)[0] == pytest.approx((20, 60))


def test_a_parameter_is_bound_in_a_query(translate):
    program = f"%let low = 15; {IMPORTS} data t; merge a b; by k; if x > &low; proc reg; model x = ;"
    outcome = translate(program, FILES)
    assert outcome.run_job()["ParameterEstimates"]["Estimate"][0] == pytest.approx(110 / 3)
    assert outcome.run_job(low=25)["ParameterEstimates"]["Estimate"][0] == pytest.approx(45)


def test_every_reserved_word_of_duckdb_is_quoted():
    query = "select keyword_name from duckdb_keywords() where keyword_category in ('reserved', 'type_function')"
    assert {word for (word,) in duckdb.sql(query).fetchall()} <= RESERVED_WORDS


def test_printing_the_estimates_overrides_noprint(translate):
    program = f"{IMPORTS} proc reg data=a outest=e noprint; model x = k; proc print data=%s;"
    assert translate(program % "e", FILES).job["options"] == ["outest"]
    assert translate(program % "a", FILES).job["options"] == ["outest", "noprint"]
