import unicodedata

import pytest

import procreg
from procreg.errors import JobError
from procreg.job.load import load_job
from procreg.job.overrides import Overrides

SAMPLE_CSV = "x,y\n1,2\n2,4\n3,5\n4,4\n5,5\n"
MINIMAL_JOB = "data: t.csv\nmodel: y = x\n"


@pytest.fixture
def write_job(tmp_path):
    def write_files(text, data=SAMPLE_CSV):
        (tmp_path / "t.csv").write_text(data, encoding="utf-8")
        (tmp_path / "job.yaml").write_text(text, encoding="utf-8")
        return tmp_path / "job.yaml"

    return write_files


@pytest.mark.parametrize("options", ["[clb, alpha: 1e-3]", "{CLB: yes, Alpha: 0.001}", "clb alpha=.001"])
def test_alpha_is_a_number_in_every_syntax(write_job, options):
    slope = (
        procreg.analyze(write_job(f"{MINIMAL_JOB}options: {options}")).tables["ParameterEstimates"].row(1, named=True)
    )
    assert (slope["LowerCL"], slope["UpperCL"]) == pytest.approx((-3.05545, 4.25545), abs=5e-6)


def test_names_that_yaml_would_take_for_values_stay_names(write_job):
    data = "NO,on,010,y,n\n" + "".join(f"a,{i},{i * i},{i**3 % 7},1\n" for i in range(6))
    tables = procreg.analyze(write_job("data: t.csv\nby: NO\nid: [on, 010]\nfreq: n\nmodel: y = on 010\n", data)).tables
    assert tables["ParameterEstimates"]["Variable"].to_list() == ["Intercept", "on", "010"]
    assert tables["ParameterEstimates"].columns[0] == "NO"


@pytest.mark.parametrize(
    ("extra_yaml", "line", "expected_message"),
    [
        ("model: y = x", 3, "on lines 2 and 3"),
        ("MODEL: y = x", 3, "on lines 2 and 3"),
        ("wieght: x", 3, "Did you mean 'weight'?"),
        ("options:\n  - clb\n  - influance", 5, "Did you mean 'influence'?"),
        ("options: [alpha: 5]", 3, "between 0 and 1"),
        ("options: [alpha: 0,05]", 3, "between 0 and 1"),
        ("options: [alpha]", 3, "alpha: VALUE"),
        ("options: [clb, CLB]", 3, "given twice"),
        ("options: [sle: 0.1]", 3, "needs selection"),
        ("plots: [ridge]", 3, "needs the option ridge"),
        ("by: xx", 3, "Did you mean 'x'?"),
        ("id: x y", 3, "[x, y]"),
        ("labels: {z: Zed}", 3, "no column 'z'"),
        ("title: Lot #12", 3, "quotes"),
        ("derive: {z: power(x, 2)}", 3, "quotes"),
        ("where:", 3, "no value"),
        ("where: x > 99", 3, "none of the 5 rows"),
        ("title: ${site}", 3, "--set site="),
        ("title: ${env:HOME}", 3, "only in a path or a url"),
        ("title: !!python/object/apply:os.getcwd []", 3, "tags"),
        ("tests: z = 0", 3, "no parameter 'z'"),
        ("restrict: x = 1, x = 2", 3, "contradict"),
        ("class: y", 3, "must be a regressor"),
        ("checks:\n  a:\n    table: FitStats\n    require: RSquare > 0", 5, "Did you mean 'FitStatistics'?"),
        ("checks:\n  a:\n    table: FitStatistics\n    require: RSq > 1", 6, "Did you mean"),
        ("predict: [{z: 1}]", 3, "have no 'x'"),
        ("by:\xa0x", 3, "no-break space"),
        ("\tby: x", 3, "not valid YAML"),
    ],
)
def test_a_mistake_names_its_file_line_and_fix(write_job, extra_yaml, line, expected_message):
    with pytest.raises(JobError) as caught:
        procreg.analyze(write_job(MINIMAL_JOB + extra_yaml))
    assert f"job.yaml, line {line}" in str(caught.value)
    assert expected_message in str(caught.value)


def test_the_error_for_a_text_regressor_suggests_class(write_job):
    with pytest.raises(JobError, match=r"t\.csv, line 2, column 'x'.*`class: \[x\]`"):
        procreg.analyze(write_job(MINIMAL_JOB, "x,y\nF,1\nM,2\nF,3\n"))


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("data: t.csv\nmodel: y = x1-x999999999", "5,000 variables"),
        (MINIMAL_JOB + "options: [ridge: 0 to 1e9 by 1e-9]", "1,000 values"),
        (MINIMAL_JOB + "title: " + "[" * 500 + "]" * 500, "30 levels"),
        (MINIMAL_JOB + "where: " + "(" * 5000 + "x" + ")" * 5000, "100 deep"),
        (MINIMAL_JOB + "where: x" + " + x" * 50_000, "20,000 words"),
        (MINIMAL_JOB + "#" * 2_000_000, "2,000,000 characters"),
        ("a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12)), "500,000 values"),
    ],
    ids=range(7),
)
def test_input_past_a_limit_is_refused(write_job, text, expected_message):
    with pytest.raises(JobError, match=expected_message):
        load_job(write_job(text))


@pytest.mark.parametrize("value", ["a' or 'b' = 'b", "1 or 1 = 1", "x\nmodel: y =", "${site}", '"] # {'])
def test_a_parameter_stays_one_value(value):
    rows = [{"site": "other", "y": 1}, {"site": "${site}", "y": 2}, {"site": "${site}", "y": 4}]
    for where in ("site = ${site}", "site = '${site}'"):
        job = {"params": {"site": "north"}, "data": {"rows": rows}, "where": where, "model": "y ="}
        assert procreg.analyze(job, params={"site": value}).tables["ParameterEstimates"]["Estimate"][0] == 3


def test_set_values_join_the_default_name_and_cannot_leave_the_directory(write_job):
    path = write_job(MINIMAL_JOB + "title: ${site}")
    assert load_job(path, Overrides({"site": "south"})).name == "job-south"
    assert load_job(path, Overrides({"site": "../x"})).name == "job-..%2Fx"


def test_accents_saved_as_two_characters_match_the_data(write_job):
    data = "x,yé,site\n" + "".join(f"{x},{y},Liège\n" for x, y in enumerate([2, 4, 5, 4, 5], 1))
    path = write_job(unicodedata.normalize("NFD", "data: t.csv\nmodel: yé = x\nwhere: yé > 0 and site = ${site}"), data)
    result = procreg.analyze(path, params={"site": unicodedata.normalize("NFD", "Liège")})
    assert result.tables["NObs"]["NObsUsed"][0] == 5
