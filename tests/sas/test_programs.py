"""Programs in the style of handouts and production jobs, against least squares on independently computed rows.

All data is simulated.
"""

import datetime as dt
import io

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import statsmodels.api as sm

import procreg


def simulate_rows(row_count=40):
    rng = np.random.default_rng(7)
    frame = pd.DataFrame(
        {
            "id": range(1, row_count + 1),
            "site": rng.choice(["north", "south", "east", ""], row_count, p=[0.4, 0.35, 0.15, 0.1]),
            **{name: rng.uniform(1, 9, row_count).round(2) for name in ("x1", "x2", "x3", "w")},
        }
    )
    frame["y"] = (3 + frame.x1 - 0.5 * frame.x2 + rng.normal(size=row_count) + 5).round(2)
    frame.loc[[3, 11, 20], "x3"] = np.nan
    return frame


DATA = simulate_rows()
FILES = {"lab.csv": DATA.to_csv(index=False)}


def run_job(path, **params):
    return procreg.analyze(path, params=params, plots=False).tables


def assert_fit(estimates, y, *regressors, weights=1.0):
    fit = sm.WLS(np.array(y, float), sm.add_constant(np.array(regressors, float).T), weights, missing="drop").fit()
    assert estimates["Estimate"].to_list() == pytest.approx(fit.params, rel=1e-9)
    assert estimates["StdErr"].to_list() == pytest.approx(fit.bse, rel=1e-9)
    return fit


def assert_job(path, y, *regressors, **options):
    return assert_fit(run_job(path)["ParameterEstimates"], y, *regressors, **options)


def test_handout_with_data_lines(translate):
    outcome = translate("""OPTIONS ls=72 nodate;   * Week 3: don't forget the semicolon! ;
        /* proc reg data=old; model a=b; */
        TITLE1 'Study hours'; title2 Section B;
        Data One; Input hours Score @@; HrsSq = hours**2; LABEL score = 'Exam #2';
        CARDS;
        1 52  2 58   3 . 4 71
        5 74 6
        81 7\t80
        ;
        PROC PRINT; RUN; symbol1 v=dot i=rl;
        Proc Reg; Model SCORE = Hours hrssq / CLB; plot r.*p.; Run; Quit;""")
    hours = np.arange(1, 8)
    assert_job(outcome.paths[0], [52, 58, np.nan, 71, 74, 81, 80], hours, hours**2)
    assert outcome.job["title"] == ["Study hours", "Section B"]
    assert outcome.job["labels"] == {"SCORE": "Exam #2"}
    assert "PROC PRINT is skipped" in outcome.log.text
    assert "PLOT is left out" in outcome.paths[0].read_text()


def test_missing_values_pass_a_less_than(translate):
    outcome = translate(
        """data work.b; set a; if x3 < 4 then low = 1; else low = 0; if site ^= 'east'; if x3 > 8 then delete; run;
        proc reg data=b; model y = x1 low; run;""",
        FILES,
        a="lab.csv",
    )
    rows = DATA[(DATA.site != "east") & ~(DATA.x3 > 8)]
    assert rows.x3.isna().any()
    assert_job(outcome.paths[0], rows.y, rows.x1, rows.x3.fillna(-1) < 4)


def test_production_job_with_parameters(translate):
    outcome = translate(
        """%let root = extracts;  %let Site=north; /* or south */
        %let cut = 2;
        %let xs = x1
                  x2;
        %put NOTE: starting &site;
        filename raw "&root/lab.csv";
        proc import datafile=raw out=work.lab dbms=csv replace; getnames=yes; guessingrows=max; run;
        ods pdf file="&root/report.pdf"; title "Site &site, run on &sysdate9";
        proc reg data=lab(where=(site = "&site" and w > &cut)) plots=none; weight w; model y = &xs; quit;
        ods pdf close;""",
        {"extracts/lab.csv": FILES["lab.csv"]},
        out="jobs/new",
    )
    assert outcome.job["data"]["path"] == "../../${root}/lab.csv"
    for site, cut, params in [("north", 2, {}), ("south", 3, {"site": "south", "cut": 3})]:
        rows = DATA[(DATA.site == site) & (DATA.w > cut)]
        assert_fit(run_job(outcome.paths[0], **params)["ParameterEstimates"], rows.y, rows.x1, rows.x2, weights=rows.w)


def test_a_chain_of_steps_that_reuses_names(translate):
    outcome = translate(
        """data a; set a(rename=(x2=dose) drop=w); where x1 > 2; x1 = x1 - 2; old = x1; x1 = log(x1); run;
        data a(keep=y x1 old dose); set a; if dose gt 7 then dose = 7; y = y * 2; y = y + old; run;
        proc reg data=a; where dose between 8 and 2; model y = x1--dose old; run;""",
        FILES,
        a="lab.csv",
    )
    rows = DATA[(DATA.x1 > 2) & (DATA.x2 >= 2)]
    assert_job(outcome.paths[0], rows.y * 2 + rows.x1 - 2, np.log(rows.x1 - 2), rows.x2.clip(upper=7), rows.x1 - 2)


def test_sorted_by_groups_with_a_test(translate):
    outcome = translate(
        """proc sort data=a out=sorted; by descending site; where site in ('north' "south"); run;
        proc reg; by descending site; model y = x1-x2; same: test x1 = -x2; run;""",
        FILES,
        a="lab.csv",
    )
    tables = run_job(outcome.paths[0])
    assert tables["ParameterEstimates"]["site"].unique(maintain_order=True).to_list() == ["south", "north"]
    for site, rows in DATA[DATA.site.isin(["north", "south"])].groupby("site"):
        fit = assert_fit(tables["ParameterEstimates"].filter(site=site), rows.y, rows.x1, rows.x2)
        assert tables["TestANOVA"].filter(site=site)["FValue"][0] == pytest.approx(fit.f_test([0, 1, 1]).fvalue)


def test_raw_file_with_a_heading_and_long_text(translate):
    lines = [f"{'Springfield' if row.id % 3 else 'Shelbyville'}  {row.y}\t{row.x1}" for row in DATA.itertuples()]
    outcome = translate(
        r"""data towns; infile 'C:\STAT 512\towns.dat' firstobs=2 missover; input town $ y x;
        spring = (town = 'Springfi'); if _n_ = 5 then delete; run;
        proc reg data=towns; model y = x spring; run;""",
        {"towns.dat": "\r\n".join(["Town data, 2026", *lines])},
        towns="towns.dat",
    )
    rows = DATA[DATA.id != 5]
    assert_job(outcome.paths[0], rows.y, rows.x1, rows.id % 3 > 0)


def test_columns_informats_and_dates(translate):
    outcome = translate("""data sales;
input store $ 1-10 @12 opened mmddyy10. +1 revenue dollar8. staff 32-34 rate 3.1;
age = '01jan2026'd - opened;
format opened date9.;
datalines;
Main St    01/15/2020   $1,200  10 25
Old Mill   03/02/2021     $950   7 31
Harbour    07/30/2019   $2,010  152.2
Airport    11/11/2022     $700     40
West End   05/05/2018   $2,400  19 18
East End   09/09/2023     $640   4 37
run;
proc reg; id store; model revenue = age rate / p; run;
proc reg; where opened < '1JAN2023'd; model revenue = opened; run;""")
    days = [(2020, 1, 15), (2021, 3, 2), (2019, 7, 30), (2022, 11, 11), (2018, 5, 5), (2023, 9, 9)]
    opened = np.array([(dt.date(*day) - dt.date(1960, 1, 1)).days for day in days])
    revenue = [1200, 950, 2010, 700, 2400, 640]
    assert_job(outcome.paths[0], revenue, 24107 - opened, [2.5, 3.1, 2.2, 4.0, 1.8, 3.7])
    assert_job(outcome.paths[1], revenue[:5], opened[:5])
    assert run_job(outcome.paths[0])["OutputStatistics"]["store"][1] == "Old Mill"


def test_delimited_data_lines_and_recodes(translate):
    outcome = translate("""data survey; length name $12; infile datalines dsd missover;
        input name q1-q3 income :comma8.;
        if q1 = 9 then q1 = .;
        score = mean(of q1-q3);
        select; when (score < 2) band = 'Low'; when (score < 4) band = 'Medium'; otherwise band = 'High'; end;
        middle = band = 'Med';
        datalines;
"Lee, A",1,2,1,"21,000"
Bo,9,3,4,35000
Cy,5,,4,52000
Di,2,2,3,30500
Ed,,,,18000
Flo,4,5,5,61000
Gus,3,3
Hal,1,1,2,19500
;
        proc reg; model income = score middle; run;""")
    score = np.array([4 / 3, 3.5, 4.5, 7 / 3, np.nan, 14 / 3, 3, 4 / 3])
    income = [21000, 35000, 52000, 30500, 18000, 61000, np.nan, 19500]
    assert_job(outcome.paths[0], income, score, (score >= 2) & (score < 4))


def test_workbook_headers_that_are_not_names(translate):
    workbook = io.BytesIO()
    with pd.ExcelWriter(workbook) as writer:
        DATA.head(5).to_excel(writer, sheet_name="Old", index=False)
        DATA.rename(columns={"y": "Sale Price", "x1": "Area (m2)"}).to_excel(writer, sheet_name="New", index=False)
    outcome = translate(
        """PROC IMPORT OUT= WORK.homes DATAFILE= "homes.xlsx" DBMS=EXCEL REPLACE; RANGE="New$"; MIXED=NO; RUN;
        proc reg data=homes; model Sale_Price = area__m2_; run;
        proc reg data=homes; model 'Sale Price'n = x2; run;""",
        {"homes.xlsx": workbook.getvalue()},
    )
    assert_job(outcome.paths[0], DATA.y, DATA.x1)
    assert_job(outcome.paths[1], DATA.y, DATA.x2)


def test_transport_library_split_in_two(translate, tmp_path):
    pyreadstat.write_xport(DATA, tmp_path / "lab.xpt")
    outcome = translate(
        """libname in xport 'lab.xpt';
        data small large; set in.lab; if x3 <= 5 then output small; else output large; run;
        proc reg data=small; model y = x1; proc reg data=large; model y = x1;""",
        {"lab.xpt": (tmp_path / "lab.xpt").read_bytes()},
    )
    for path, rows in zip(outcome.paths, [DATA[~(DATA.x3 > 5)], DATA[DATA.x3 > 5]], strict=True):
        assert_job(path, rows.y, rows.x1)


def test_models_of_one_step_share_their_rows(translate):
    outcome = translate(
        """title 'First'; proc reg data=a; var x3; model y = x1; run;
        model y = x1 x3; output out=fits r=e; run;
        title 'Second'; proc reg; model y = x1; run;
        data fits; set fits; e2 = e*e; proc reg; model e2 = x1; run;""",
        FILES,
        a="lab.csv",
    )
    rows = DATA.dropna()
    assert_fit(run_job(outcome.paths[0])["ParameterEstimates"].filter(Model="MODEL1"), rows.y, rows.x1)
    assert_job(outcome.paths[1], DATA.y, DATA.x1)
    assert [job["title"] for job in outcome.jobs] == ["First", "Second", "Second"]
    residuals = sm.OLS(rows.y, sm.add_constant(rows[["x1", "x3"]])).fit().resid
    assert_fit(outcome.run_job(2)["ParameterEstimates"], residuals**2, rows.x1)
    assert run_job(outcome.paths[0])["OutputStatistics"]["site"].to_list()[:40] == [site or None for site in DATA.site]


def test_only_the_steps_that_depend_on_untranslatable_code_are_refused(translate):
    outcome = translate(
        """data b; set a; noise = rannor(1); root = sqrt(x1); run;
        proc reg data=b; model y = root; run;
        proc reg data=b; model y = noise; run;
        data c; update a b; by id; run;
        proc reg data=c; model y = x1; run;
        proc reg data=a; model y = x1; reweight obs. = 3; print; run;""",
        FILES,
        a="lab.csv",
    )
    assert [path.name for path in outcome.paths] == ["program-1.yaml"]
    assert [error.place.line for error in outcome.errors] == [1, 4, 6]
    assert_job(outcome.paths[0], DATA.y, np.sqrt(DATA.x1))


def test_correlations_in_data_lines(translate):
    outcome = translate("""data c(type=corr); infile cards missover; input _type_ $ _name_ $ x y;
        cards;
        N . 50 50
        MEAN . 10 20
        STD . 2 6
        CORR x 1
        CORR y .5 1
        ;
        proc reg data=c; model y = x / stb dw; run;""")
    assert run_job(outcome.paths[0])["ParameterEstimates"]["Estimate"].to_list() == pytest.approx([5, 1.5])
    assert "the option dw needs rows of data" in outcome.paths[0].read_text()


def test_integer_functions_use_sas_tolerance(translate):
    outcome = translate("""data a; input x y @@; bin = int(x / 0.1) + round(y, .5) + mod(_n_, 2); cards;
        0.3 1.26 0.7 2.1 0.55 4.75 0.1 3 0.9 7.7
        ;
        proc reg; model y = bin;""")
    assert_job(outcome.paths[0], [1.26, 2.1, 4.75, 3, 7.7], [5.5, 9, 11, 4, 17.5])
