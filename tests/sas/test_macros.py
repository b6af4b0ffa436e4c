"""The macro processor, by the statements that it generates."""

import pytest

from procreg.errors import JobError
from procreg.sas.syntax.lexer import iterate_statements
from procreg.sas.syntax.macro import MacroProcessor

FILES = {"a.csv": "x,z,y\n1,2,3\n2,1,5\n4,4,4\n"}


def expand_text(text):
    statements = iterate_statements(
        MacroProcessor(lambda *_: [], {"a": True, "b": False}.get).expand_program(text, "program.sas")
    )
    return "; ".join(" ".join(token.text for token in statement.tokens) for statement in statements)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("%macro m(a, b, k=9, j=); v &a &b &k &j; %mend m; %m(1, (2, 3), j=4) %m(5)", "v 1 ( 2 , 3 ) 9 4; v 5 9"),
        ("%macro m; %do i = 5 %to 1 %by -2; x&i %end; %mend; v %m; w &sysdate;", "v x5 x3 x1; w &sysdate"),
        ("%let i = 2; %let x2 = b; %let p = x; v &&x&i &&&p&i &p.&i..y;", "v b b x2.y"),
        ("%let a = 1; %macro m; %local a; %let a = 2; %mend; %macro n; %let a = &a.3; %mend; %m %n v &a;", "v 13"),
        ("%macro m(n); %if &n <= 1 %then 1; %else %eval(&n * %m(%eval(&n - 1))); %mend; v %m(5);", "v 120"),
        ("%macro m(a); %if &a = %then e; %else %if &a = b c %then f; %else g; %mend; v %m() %m(b c) %m(B);", "v e f g"),
        ("%macro m; %let i = 0; %do %until(&i ge 2); %let i = %eval(&i + 1); v &i; %end; %mend; %m", "v 1; v 2"),
        (
            "v %eval(7 / 2) %eval(-7 / 2) %eval(10 > 9) %eval(10.0 > 9.0) %sysevalf(7 / 2) %sysevalf(2.1, ceil);",
            "v 3 - 3 1 0 3.5 3",
        ),
        ("v %eval(2 + 3 * 2 ** 2) %eval(not (1 and 0) or 0) %eval(b in a b);", "v 14 1 1"),
        (
            "%let l = a b.c d; v %scan(&l, 2) %scan(&l, 2, %str( )) %scan(&l, -1) %scan(&l, 9) %length(&l);",
            "v b b.c d 7",
        ),
        (
            "v %substr(abcd, 2, 2) %upcase(a) %index(abc, c) %sysfunc(countw(a b c)) %sysfunc(max(1, 4));",
            "v bc A 3 3 4",
        ),
        ('%let s = %str(a; b;); &s c; v \'&s\' "%nrstr(&s)" "95%CI (a";', "a; b; c; v &s &s 95%CI (a"),
        ("%let n = a, b; %macro m(p, q); v &p / &q; %mend; %m(&n) %m(%bquote(&n))", "v a / b; v a , b /"),
        ("%macro m(a); %if &a %then %return; v; %goto done; w; %done: z; %mend; %m(1) %m(0)", "v; z"),
        ("%macro m; * it's %m; /* %m */ %* %m; v; %mend; * %m; %m", "v"),
        ("%macro m; %do i = 1 %to 3; v &i; %n %end; %mend; %macro n; %let i = 3; %mend; %m", "v 1"),
        ("%macro m / parmbuff; v &syspbuff; %mend; %m(a,b)", "v ( a , b )"),
        ("%macro m(d=a, o=&d._out); v &o %sysfunc(exist(&d)); %mend; %m() %m(d=b)", "v a_out 1; v b_out 0"),
        ('title "On %sysfunc(today(), date9.)";', "title On %sysfunc(today(), date9.)"),
        ("%global g; %macro m; %let g = 1; %mend; %m %web_open_table(work.a); v &g;", "v 1"),
    ],
)
def test_expansion(text, expected):
    assert expand_text(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("%macro m; %m %mend; %m", "levels deep"),
        ("%macro m; %do %while(1); %end; %mend; %m", "expands to more than"),
        ("%macro m; %again: %goto again; %mend; %m", "expands to more than"),
        ("%if 1 %then " * 100, "levels deep"),
        ("%macro m; %do; v; %mend;", "no %END"),
    ],
    ids=range(5),
)
def test_limits_and_syntax_errors(monkeypatch, text, message):
    monkeypatch.setattr("procreg.sas.syntax.macro.MAX_EVALUATED_NODES", 5_000)
    with pytest.raises(JobError, match=message):
        expand_text(text)


def test_an_error_in_a_macro_names_the_line_of_its_definition(translate):
    program = "%macro fit(x);\nproc reg data=a;\nmodel y = &x;\nquit;\n%mend;\n%fit(x)\n%fit(w)"
    outcome = translate(program, FILES, a="a.csv")
    assert (outcome.jobs[0]["model"], [error.place.line for error in outcome.errors]) == ("y = x", [3])


def test_include_reads_paths_and_members_of_a_directory(translate):
    files = FILES | {"lib/fit.sas": "%macro fit; proc reg data=a; model y = &x; %mend;", "lib/x.sas": "%let x = z;"}
    program = "filename code 'lib'; %include code(fit) 'lib/x.sas' / source2; %fit"
    assert translate(program, files, a="a.csv").job["params"] == {"x": "z"}


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("filename c pipe 'echo > ran'; %include c;", "PIPE is not translated"),
        ("%include 'program.sas';", "levels deep"),
        ("%include '.';", "cannot read"),
    ],
)
def test_include_runs_nothing_and_ends(translate, tmp_path, program, message):
    outcome = translate(f"{program} proc reg data=a; model y = x;", FILES, a="a.csv")
    assert message in outcome.errors[-1].problem
    assert not outcome.paths and not list(tmp_path.rglob("ran"))


def test_an_undecidable_condition_invalidates_only_what_its_branches_write(translate):
    program = """%macro prepare; %if &sysday = Monday %then %do; data b; set a; run; %let x = z; %end; %mend;
        %let x = x; data b; set a; run; %prepare
        proc reg data=a; model y = x; proc reg data=b; model y = x; proc reg data=a; model y = &x;"""
    outcome = translate(program, FILES, a="a.csv")
    assert [path.name for path in outcome.paths] == ["program-1.yaml"]
    assert ["cannot decide" in error.problem for error in outcome.errors] == [True, True]


def test_a_variable_that_decides_macro_logic_is_not_a_parameter(translate):
    program = "%let k = 2; %let m = 1; %if &k > 1 %then %do; proc reg data=a; where x < &k + &m; model y = x; %end;"
    job = translate(program, FILES, a="a.csv").job
    assert (job["params"], job["where"]) == ({"m": "1"}, "x < 2 + ${m} or x is null")


def test_values_computed_from_the_data_are_rounded_as_sas_formats_them(compute_rows):
    program = """proc sql; select mean(x) into :into from a; quit;
        data _null_; set a end=last; total + x; if last then call symputx('put', -total / 3); run;
        %let copy = &put; data b; set a(obs=1); p = &into; q = x - &copy; run;"""
    assert compute_rows(program, "p q", FILES, a="a.csv") == [pytest.approx((2.333333, 3.333333333), rel=1e-13)]


@pytest.mark.parametrize("use", ["&sum", "%sysevalf(&m * 2)", "&m**2", "1&m", "&m&zero", "&&v&m"])
def test_text_built_from_a_computed_value_is_refused(translate, use):
    program = f"""proc sql; select mean(x) into :m from a; quit; %let sum = &m + 1; %let zero = 0;
        data a; set a; x = {use}; proc reg; model y = x;"""
    assert "computed from the data" in translate(program, FILES, a="a.csv").errors[0].problem
