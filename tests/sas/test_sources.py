"""How the importer locates a program's data, and reads it."""

import datetime as dt

import pytest

import procreg

FIT = "proc reg; model y = x;"


def get_estimates(outcome):
    assert not outcome.errors, outcome.log.text
    return procreg.analyze(outcome.paths[0], plots=False).tables["ParameterEstimates"]["Estimate"].to_list()


@pytest.mark.parametrize(
    ("statements", "lines", "rows"),
    [
        ("input x y;", "1 2 9\n\n03\n4.50", "x,y\n1,2\n3,4.5\n"),
        ("input x / y;", "1 9\n2 9\n3\n4", "x,y\n1,2\n3,4\n"),
        ("input n & $12. x y;", "New York  1 2\nRio  3 4", "n,x,y\nNew York,1,2\nRio,3,4\n"),
        ("input x 1-2 y 3-4;", "1234\n 5", "x,y\n12,34\n5,.\n"),
        ("infile cards dsd; input x y n $;", '1,,"a,b"\n,2,\n3,4,c', 'x,y,n\n1,.,"a,b"\n.,2,\n3,4,c\n'),
        ("infile cards dlm='09'x firstobs=2 obs=2; input n $ x y;", "n\tx\ty\na b\t1\t2\nc\t3\t4", "n,x,y\na b,1,2\n"),
        ("informat x comma8. d date9.; input x y d;", "(1,200) 2 5jan2026", "x,y,d\n-1200,2,2026-01-05\n"),
    ],
)
def test_data_lines(translate, statements, lines, rows):
    outcome = translate(f"data a; {statements} datalines;\n{lines}\n;\n{FIT}")
    assert outcome.paths[0].with_name(outcome.job["data"]).read_text() == rows
    assert not outcome.log.warnings


def test_an_invalid_number_is_missing_with_a_warning(translate):
    outcome = translate(f"data a; input x y; cards;\n1 2\n3 n/a\n5\n;\n{FIT}")
    assert outcome.paths[0].with_name(outcome.job["data"]).read_text() == "x,y\n1,2\n3,.\n"
    assert "line 3: 'n/a' is not a number" in outcome.log.warnings[0]
    assert "line 4: the data ends within a row" in outcome.log.warnings[1]


def test_a_file_in_columns_is_copied(translate):
    program = "data a; infile 'a.dat' %s; input x 1-2 y 3-4; " + FIT
    files = {"a.dat": " 110\n 220\n 3\n 440\n"}
    assert "TRUNCOVER" in translate(program % "", files).errors[0].problem
    outcome = translate(program % "truncover", files)
    assert get_estimates(outcome) == pytest.approx([0, 10])
    assert "a copy of" in outcome.log.warnings[0]


def test_a_file_is_read_in_place_only_if_input_names_all_its_fields(translate):
    program, files = "data a; infile 'a.dat'; input %s; " + FIT, {"a.dat": "1 3 0\n2 5 0\n4 9 1\n"}
    assert translate(program % "x y z", files).job["data"]["path"] == "a.dat"
    assert get_estimates(translate(program % "x y", files)) == pytest.approx([1, 2])


def test_attrib(translate):
    attrib = "attrib n length=$2 label='Name' x y informat=comma8. format=8.2;"
    outcome = translate(f"data a; {attrib} input n x y; cards;\nabc $1,200 2\n;\n{FIT} id n;")
    assert outcome.paths[0].with_name(outcome.job["data"]).read_text() == "n,x,y\nab,1200,2\n"
    assert outcome.job["labels"] == {"n": "Name"}


def test_dates_count_days_and_times_count_seconds(translate):
    rows = [f"2026-01-0{day},2026-01-01 08:00:00,2026-01-01 08:0{day}:30,{2 * day}\n" for day in (1, 2, 4)]
    files = {"a.csv": "day,start,stop,y\n" + "".join(rows)}
    days = (dt.date(2025, 12, 31) - dt.date(1960, 1, 1)).days
    assert get_estimates(translate("proc reg; model y = day;", files, a="a.csv")) == pytest.approx([-2 * days, 2])
    assert get_estimates(translate(f"data b; set a; x = stop - start; {FIT}", files, a="a.csv")) == pytest.approx(
        [-1, 1 / 30]
    )


def test_text_read_as_a_number(translate):
    program = f"data b; set a; if x = '*' then delete; n = input(x, best8.); drop x; rename n=x; {FIT}"
    assert get_estimates(translate(program, {"a.csv": "x,y\n1,3\n*,9\n2,5\n4,9\n"}, a="a.csv")) == pytest.approx([1, 2])


@pytest.mark.parametrize(
    ("start", "data"),
    [
        (r"libname l 'C:\Lab Data\'; data a; set l.Runs;", "C:/Lab Data/runs.sas7bdat"),
        ("libname l xlsx 'book.xlsx'; data a; set l.Runs;", {"path": "../book.xlsx", "sheet": "Runs"}),
        ("data a; set '/lab/runs';", "/lab/runs.sas7bdat"),
        (
            "proc import file='a.txt' out=a dbms=dlm; delimiter='|'; datarow=3;",
            {"path": "../a.txt", "delimiter": "|", "skip_lines": ["2"]},
        ),
    ],
)
def test_paths(translate, start, data):
    assert translate(start + FIT, out="jobs").job["data"] == data


def test_supplied_files_replace_those_in_the_program(translate):
    files, start = {"here/a.csv": "x,y\n1,2\n"}, "libname l 'Z:/'; proc import datafile='Z:/a.xlsx' out=a; sheet=s;"
    assert translate(start + FIT, files, A="here/a.csv").job["data"] == "here/a.csv"
    assert translate(f"{start} data b; set l.c; {FIT}", files, l="here").job["data"] == "here/c.sas7bdat"
    assert "--data sashelp.class=PATH" in translate("proc reg data=SASHELP.class; model y = x;").errors[0].problem


def test_a_parameter_reaches_all_its_uses_or_is_written_out(translate):
    start = '%let y = cost; %let set = north; %let k = 1;\nlibname l "d";\ntitle "&y in &set";\n'
    job = translate(start + "data a; set l.&set;\nx = x + &k;\n%let k = 2;\nproc reg; where z > &k;\nmodel &y = x;").job
    assert (job["params"], job["title"], job["model"]) == ({"y": "cost"}, "${y} in north", "${y} = x")
    assert (job["derive"], job["where"]) == ({"x": "x + 1"}, "z > 2")
