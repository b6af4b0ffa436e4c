"""Programs in the style of finance and epidemiology code, against pandas and statsmodels. All data is simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

PROGRAMS = Path(__file__).parent / "programs"


def simulate_tables():
    rng = np.random.default_rng(19)

    def insert_missing(values, share=0.08):
        return np.where(rng.random(len(values)) < share, np.nan, values)

    months = pd.date_range("2018-07-01", "2020-12-01", freq="MS")
    factors = pd.DataFrame(
        {"month": months} | {name: rng.normal(0, 0.03, 30).round(4) for name in ("mktrf", "smb", "hml")}
    )
    factors["rf"] = 0.001
    stocks = pd.DataFrame(
        {"permno": np.repeat(range(10001, 10013), 30), "date": np.tile(months + pd.offsets.MonthEnd(0), 12)}
    )
    stocks["ret"] = insert_missing((np.tile(factors.mktrf, 12) + rng.normal(0, 0.05, 360)).round(4), 0.04)
    stocks["prc"] = (rng.uniform(5, 90, 360) * rng.choice([1, 1, -1], 360)).round(2)
    stocks["shrout"], stocks["shrcd"] = rng.integers(500, 9000, 360), np.repeat([10, 11, 11, 31] * 3, 30)
    firms = pd.DataFrame({"gvkey": np.repeat(range(1, 26), 4), "fyear": np.tile(range(2017, 2021), 25)})
    firms["sic"] = np.repeat(rng.choice([2834, 3674, 6020, 7372, 5411], 25), 4)
    for name, scale in {"at": 900, "sale": 700, "ib": 60, "oancf": 80, "dltt": 300, "dlc": 50}.items():
        firms[name] = insert_missing(rng.uniform(scale / 5, scale, 100).round(1), 0.03)
    subjects = pd.DataFrame({"id": range(1, 31), "arm": rng.choice(["active", "placebo", "active", "withdrawn"], 30)})
    for name, mean in {"age": 55, "bmi": 27, "energy": 2100, "sodium": 3200, "fibre": 22}.items():
        subjects[name] = rng.normal(mean, mean / 8, 30).round(1)
    visits = pd.DataFrame({"id": np.repeat(range(2, 33), 5), "visit": np.tile(range(5), 31)})
    visits["sbp"] = insert_missing(rng.normal(140 - 2 * visits.visit, 9).round(), 0.2)
    counties = pd.DataFrame({"county": range(12), "population": rng.integers(9000, 90000, 12)})
    counties["smoking"] = rng.uniform(10, 30, 12).round(1)
    for year in range(2018, 2022):
        counties[f"cases{year}"] = insert_missing(rng.poisson(counties.population / 3000))
    tables = {"factors": factors, "subjects": subjects, "counties": counties}
    for wave in ("wave1", "wave2"):
        items = {f"q{number}": rng.choice([1, 2, 3, 4, 5, 1, 2, 3, 7, 9], 30) for number in range(1, 5)}
        tables[wave] = pd.DataFrame(
            {"id": range(30), "age": rng.integers(20, 80, 30), **items, "bmi": rng.normal(27, 4, 30)}
        )
    shuffled = {"stocks": stocks, "firms": firms, "visits": visits}
    tables |= {name: table.sample(frac=0.96, random_state=1) for name, table in shuffled.items()}
    tables["firms"] = pd.concat([tables["firms"], tables["firms"].head(6).assign(ib=0)])
    return tables


TABLES = simulate_tables()
FILES = {f"{name}.csv": table.to_csv(index=False) for name, table in TABLES.items()}
FILES["winsorize.sas"] = (PROGRAMS / "winsorize.sas").read_text()


@pytest.fixture
def import_example(translate):
    def import_file(name):
        outcome = translate((PROGRAMS / f"{name}.sas").read_text(), FILES)
        assert not outcome.errors, outcome.log.text
        return outcome

    return import_file


def fit_reference(rows, dependent, regressors, weight=None):
    rows = rows.dropna(subset=[dependent, *regressors])
    design = rows[regressors].astype(float).assign(intercept=1.0)[["intercept", *regressors]]
    return sm.WLS(rows[dependent], design, rows[weight] if weight else 1.0).fit()


def assert_estimates(tables, expected, model=None):
    actual = tables["ParameterEstimates"].filter(Model=model) if model else tables["ParameterEstimates"]
    assert actual["Estimate"].to_list() == pytest.approx(list(expected.params), rel=1e-8)
    assert actual["StdErr"].to_list() == pytest.approx(list(expected.bse), rel=1e-8)


def get_stocks():
    stocks = TABLES["stocks"].sort_values(["permno", "date"])
    return stocks.assign(month=stocks.date - pd.offsets.MonthBegin(1), me=stocks.prc.abs() * stocks.shrout)


def test_factor_alphas(import_example):
    outcome = import_example("factor_alphas")
    panel = get_stocks().dropna().merge(TABLES["factors"]).query("date.dt.year >= 2019 and shrcd in (10, 11)")
    rows = []
    for _, stock in panel.assign(exret=panel.ret - panel.rf).groupby("permno"):
        fit = fit_reference(stock, "exret", ["mktrf", "smb", "hml"])
        rows += [{"alpha": fit.params.intercept, "beta": fit.params.mktrf, "size": np.log(stock.me.mean())}] * int(
            fit.df_resid >= 15
        )
    assert_estimates(outcome.run_job(), fit_reference(pd.DataFrame(rows), "alpha", ["size", "beta"]))
    assert outcome.jobs[-1]["params"] == {"first_year": "2019"}


def test_fama_macbeth(import_example):
    outcome, stocks = import_example("fama_macbeth"), get_stocks()
    previous = stocks.assign(month=stocks.month + pd.DateOffset(months=1), size=np.log(stocks.me), reversal=stocks.ret)
    signals = stocks.merge(previous[["permno", "month", "size", "reversal"]])
    slopes = pd.DataFrame(
        [fit_reference(rows, "ret", ["size", "reversal"]).params for _, rows in signals.groupby("month")]
    )
    assert_estimates(outcome.run_job(1), fit_reference(slopes, "size", []))
    assert_estimates(outcome.run_job(2), fit_reference(slopes, "reversal", []))
    assert outcome.jobs[2]["title"] == "Mean slope of REVERSAL"


def test_size_portfolios(import_example):
    outcome, stocks = import_example("size_portfolios"), get_stocks()
    stocks = stocks.assign(lag_me=stocks.groupby("permno").me.shift()).dropna()
    sizes = stocks.groupby("month").lag_me
    stocks = stocks.assign(tercile=sizes.rank() * 3 // (sizes.transform("count") + 1), gain=stocks.ret * stocks.lag_me)
    totals = stocks.groupby(["month", "tercile"])[["gain", "lag_me"]].sum()
    returns = (totals.gain / totals.lag_me).unstack()
    expected = fit_reference(
        TABLES["factors"].join((returns[0] - returns[2]).rename("hedge"), on="month"), "hedge", ["mktrf"]
    )
    tables = outcome.run_job()
    assert_estimates(tables, expected)
    assert tables["DWStatistic"]["DW"][0] == pytest.approx(sm.stats.durbin_watson(expected.resid))
    assert "docx" in outcome.job["report"]["formats"]


def test_accruals(import_example):
    firms = TABLES["firms"].drop_duplicates(["gvkey", "fyear"])
    rows = firms.merge(firms.assign(fyear=firms.fyear + 1), on=["gvkey", "fyear"], suffixes=("", "_past"))
    rows = rows.assign(
        accruals=(rows.ib - rows.oancf) / rows.at_past, growth=(rows.sale - rows.sale_past) / rows.at_past
    )
    rows = rows.assign(inverse=1 / rows.at_past).dropna(subset="accruals").query("sic != 6020")
    for name in ("accruals", "growth"):
        rows[name] = rows.groupby("fyear")[name].transform(
            lambda values: values.clip(*np.nanquantile(values, [0.1, 0.9], method="averaged_inverted_cdf"))
        )
    fits = [fit_reference(year, "accruals", ["inverse", "growth"]) for _, year in rows.groupby("fyear")]
    rows["magnitude"] = pd.concat([fit.resid for fit in fits]).abs()
    rows["leverage"] = rows[["dltt", "dlc"]].sum(axis=1) / rows["at"]
    assert_estimates(import_example("accruals").run_job(), fit_reference(rows, "magnitude", ["leverage"]))


def test_event_study(import_example):
    stocks, rows = get_stocks().merge(TABLES["factors"]), []
    events = zip(range(10001, 10007), [3, 6, 1, 9, 2, 7], [0.8, -1.1, 0.3, 1.9, -0.4, 0.1], strict=True)
    for permno, month, surprise in events:
        stock = stocks[stocks.permno == permno]
        offset = (stock.date.dt.year - 2020) * 12 + stock.date.dt.month - month
        alpha, beta = fit_reference(stock[offset.between(-12, -1)], "ret", ["mktrf"]).params
        rows.append({"car": (stock.ret - alpha - beta * stock.mktrf)[offset.between(0, 2)].sum(), "surprise": surprise})
    assert_estimates(import_example("event_study").run_job(), fit_reference(pd.DataFrame(rows), "car", ["surprise"]))


def test_change_from_baseline(import_example):
    pressures = TABLES["visits"].sort_values(["id", "visit"]).groupby("id").sbp
    endpoints = pd.DataFrame(
        {"baseline": pressures.first(skipna=False), "final": pressures.last(), "measured": pressures.count()}
    )
    rows = TABLES["subjects"].join(endpoints, on="id").query("measured > 1 and arm != 'withdrawn'")
    rows = rows.assign(change=rows.final - rows.baseline, treated=rows.arm == "active")
    tables = import_example("change_from_baseline").run_job()
    assert_estimates(tables, fit_reference(rows, "change", ["treated", "baseline"]), "Primary analysis")
    assert "Shapiro-Wilk" in tables["AssumptionTests"]["Test"]


def test_survey_waves(import_example):
    waves = []
    for rows in (TABLES["wave1"], TABLES["wave2"]):
        items = rows.filter(like="q").replace([7, 9], np.nan)
        distress = items.mean(axis=1).where(items.count(axis=1) >= 3)
        waves.append(
            rows.assign(
                distress=(distress - distress.mean()) / distress.std(),
                middle=rows.age.between(40, 59),
                old=rows.age >= 60,
            )
        )
    tables, pooled = import_example("survey_waves").run_job(), pd.concat(waves, ignore_index=True)
    assert_estimates(tables, fit_reference(pooled, "bmi", ["distress", "middle"]), "MODEL1")
    assert_estimates(tables, fit_reference(pooled, "bmi", ["distress", "middle", "old"]), "MODEL1.1")


def test_energy_adjustment(import_example):
    subjects = TABLES["subjects"]
    rows = subjects[subjects.energy < subjects.energy.max() - 1]
    logs = np.log(rows[["energy", "sodium", "fibre"]])
    rows = rows.assign(
        adjusted=np.exp(fit_reference(logs, "sodium", ["energy"]).resid + logs.sodium.mean()),
        residual=fit_reference(logs, "fibre", ["energy"]).resid,
        high=logs.sodium > logs.sodium.median(),
        centred=rows.age - round(subjects.age.mean(), 5),  # INTO keeps eight characters
    )
    expected = fit_reference(rows, "bmi", ["adjusted", "residual", "high", "centred"])
    assert_estimates(import_example("energy_adjustment").run_job(), expected)


def test_county_rates(import_example):
    rows = pd.wide_to_long(TABLES["counties"], "cases", "county", "year").reset_index().query("cases > 0")
    rows = rows.assign(excess=rows.smoking - rows.groupby("year").smoking.transform("mean"), trend=rows.year - 2018)
    rows = rows.assign(log_rate=np.log(1e5 * rows.cases / rows.population)).query("population >= 20000")
    tables, expected = (
        import_example("county_rates").run_job(),
        fit_reference(rows, "log_rate", ["trend", "excess"], "cases"),
    )
    assert_estimates(tables, expected)
    predictions = expected.predict([[1, 4, excess] for excess in (-5, 0, 5)])
    assert tables["OutputStatistics"]["PredictedValue"].tail(3).to_list() == pytest.approx(predictions)


def test_subject_slopes(import_example):
    fits = {
        key: fit_reference(rows, "sbp", ["visit"])
        for key, rows in TABLES["visits"].groupby("id")
        if rows.sbp.count() >= 4
    }
    slopes = pd.DataFrame(
        [{"id": key, "slope": fit.params.visit, "precision": 1 / (1 + fit.bse.visit**2)} for key, fit in fits.items()]
    )
    rows = slopes.merge(TABLES["subjects"], how="left")
    rows["treated"] = rows.arm == "active"
    outcome = import_example("subject_slopes")
    assert_estimates(outcome.run_job(1), fit_reference(rows, "slope", ["treated"]))
    assert_estimates(outcome.run_job(2), fit_reference(rows, "slope", ["treated", "age", "bmi"], "precision"))
