"""`extends`, `matrix` and job names."""

import ntpath

import pytest

import procreg
from procreg.batch.planning import find_job_files, plan_batch
from procreg.errors import JobError
from procreg.job.load import load_job
from procreg.job.overrides import Overrides
from procreg.runs.tasks import RunSettings
from tests.support.commands import SAMPLE_CSV, run_cli, run_job

MINIMAL_JOB = "data: data.csv\nmodel: y = x\n"
MATRIX_JOB = MINIMAL_JOB + "title: ${site} ${year}\nmatrix:\n  site: [north, south]\n  year: [2024, 2025]\n"


@pytest.fixture
def write_file(tmp_path):
    def write_text(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write_text


def plan_jobs(path, **params):
    return plan_batch(find_job_files([path]), RunSettings(path.parent / "out", Overrides(params)))


def test_mappings_merge_by_key_and_other_keys_are_replaced(write_file):
    write_file("a.yaml", "params: {p: 1, q: 1}\nby: [g, h]\nwhere: x > 0\nreport: {paper: a4}\nmodels: [y = a, y = b]")
    write_file("b.yaml", "params: {Q: 2, r: 2}\nchecks:\n  one: {table: NObs, where: 1 = 1, require: 1 = 1}")
    own_keys = "params: {r: 3}\nby: k\nwhere: null\nreport: {max_rows: 9}\nchecks:\n  one: {table: T, require: 2 = 2}\n"
    job = load_job(write_file("job.yaml", f"extends: [a.yaml, b.yaml]\n{MINIMAL_JOB}{own_keys}")).job
    assert job.params == {"p": "1", "q": "2", "r": "3"}
    assert ([variable.name.text for variable in job.by], job.where, job.models) == (["k"], None, ())
    assert (job.report.paper, job.report.max_rows, job.checks["one"].where) == ("a4", 9, None)


@pytest.mark.parametrize("base_options", ["[clb, white, vif, alpha: 0.1]", "clb white vif alpha=${level}"])
@pytest.mark.parametrize("options", ["{ALPHA: 0.01, hcc: false, vif: null}", "[alpha=0.01, hcc: no, vif: ~]"])
def test_options_merge_in_every_syntax(write_file, base_options, options):
    write_file("base.yaml", f"{MINIMAL_JOB}params: {{level: 0.1}}\noptions: {base_options}")
    job = load_job(write_file("job.yaml", f"extends: base.yaml\noptions: {options}")).job
    assert {name: option.value for name, option in job.options.items()} == {"clb": True, "alpha": 0.01, "hcc": False}


def test_steps_merge_by_step_and_key(write_file):
    write_file("base.yaml", "steps:\n  a: {data: data.csv, where: x > 1}\n  b: {data: {step: a}, model: y = x}")
    job = load_job(write_file("job.yaml", "extends: base.yaml\nsteps:\n  a: {data: other.csv}")).job
    assert (list(job.steps), job.steps["a"].data.path, job.steps["a"].where.text) == (["a", "b"], "other.csv", "x > 1")


def test_a_path_starts_at_the_file_that_holds_it(write_file):
    write_file("common/new.csv", "x\n10\n")
    write_file("common/templates/custom.css", "/* shared */")
    base_keys = (
        "data: {path: unused.csv, missing: [-9]}\nmodel: y = x\npredict: new.csv\nreport: {templates: templates}"
    )
    write_file("common/base.yaml", base_keys)
    write_file("data.csv", SAMPLE_CSV + "6,-9\n")
    job = write_file("job.yaml", "extends: common/base.yaml\ndata: {path: data.csv}")
    result = procreg.run(job, out=job.parent / "out", formats=["html"], plots=False)
    assert result.tables["Predictions"]["PredictedValue"].to_list() == pytest.approx([2.2 + 0.6 * 10])
    assert "/* shared */" in (result.folder / "report.html").read_text("utf-8")
    assert "extends" not in (result.folder / "inputs/job.yaml").read_text("utf-8")
    assert run_cli("verify", "--rerun", result.folder).status == 0


@pytest.mark.parametrize(
    ("base_text", "own_text", "expected_location", "expected_message"),
    [
        ("by: x\noptions: [clb, vfi]", "options: [r]", "base.yaml, line 2", "Did you mean 'vif'?"),
        ("\n\nweight: nope", "", "base.yaml, line 3", "no column 'nope'"),
        ("extends: job.yaml", "", "base.yaml, line 1", "job.yaml -> base.yaml -> job.yaml"),
        ("extends: missing.yaml", "", "base.yaml, line 1", "no file"),
        ("where: x > 1", "where:", "job.yaml, line 4", "no value"),
    ],
)
def test_an_error_names_the_file_that_it_came_from(
    write_file, base_text, own_text, expected_location, expected_message
):
    write_file("data.csv", SAMPLE_CSV)
    write_file("base.yaml", base_text)
    with pytest.raises(JobError) as caught:
        procreg.analyze(write_file("job.yaml", f"extends: base.yaml\n{MINIMAL_JOB}{own_text}"))
    assert expected_location in str(caught.value)
    assert expected_message in str(caught.value)


@pytest.mark.parametrize(("fan_out", "depth", "expected_message"), [(1, 12, "10 files deep"), (9, 9, "100 files")])
def test_extends_is_limited(write_file, fan_out, depth, expected_message):
    paths = [write_file(f"{level}.yaml", f"extends: {[f'{level + 1}.yaml'] * fan_out}") for level in range(depth)]
    write_file(f"{depth}.yaml", MINIMAL_JOB)
    with pytest.raises(JobError, match=expected_message):
        load_job(paths[0])


def test_an_incomplete_base_beside_its_jobs_is_not_run(write_file):
    write_file("base.yaml", "options: [clb]")
    job = write_file("job.yaml", "extends: base.yaml\n" + MINIMAL_JOB)
    assert [(task.name, task.error) for task in plan_jobs(job.parent)] == [("job", None)]


def test_a_base_that_has_run_by_itself_fails_when_it_breaks(write_file):
    write_file("data.csv", SAMPLE_CSV)
    run_job(write_file("base.yaml", MINIMAL_JOB))
    job = write_file("job.yaml", "extends: base.yaml\n" + MINIMAL_JOB)
    paths = [write_file("base.yaml", "data: data.csv"), job]
    assert [bool(task.error) for task in plan_batch(paths, RunSettings(job.parent / "out"))] == [True, False]


def test_a_matrix_has_a_task_for_each_combination(write_file):
    job = write_file("job.yaml", MATRIX_JOB)
    assert [(task.name, task.title) for task in plan_jobs(job)] == [
        (f"job-{site}-{year}", f"{site} {year}") for site in ("north", "south") for year in (2024, 2025)
    ]
    assert [task.name for task in plan_jobs(job, site="west")] == ["job-west-2024", "job-west-2025"]


def test_the_archived_job_is_one_combination(write_file):
    write_file("data.csv", SAMPLE_CSV)
    result = run_job(write_file("job.yaml", MATRIX_JOB), "--set", "site=south", "--set", "year=2025")
    (task,) = plan_jobs(result.run_directory / "inputs/job.yaml")
    assert task.title == "south 2025"


def test_the_python_api_needs_one_combination(write_file):
    write_file("data.csv", SAMPLE_CSV)
    job = write_file("job.yaml", MATRIX_JOB)
    with pytest.raises(JobError, match="2 combinations"):
        procreg.analyze(job, params={"site": "north"})
    assert "north 2024" in procreg.analyze(job, params={"site": "north", "year": 2024})._repr_html_()


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("[north, south]", "[]", "has no values"),
        ("[north, south]", "[north, north]", "2 times"),
        ("${site} ", "", "does not use the parameter 'site'"),
        ("title:", "name: assay\ntitle:", "name: assay-${site}-${year}"),
        ("[north, south]", str(list(range(5001))), "10,002 combinations"),
    ],
    ids=["empty", "repeated", "unused", "one name", "too large"],
)
def test_an_invalid_matrix_fails_all_its_tasks(write_file, old, new, expected_message):
    tasks = plan_jobs(write_file("job.yaml", MATRIX_JOB.replace(old, new)))
    assert {expected_message in str(task.error) for task in tasks} == {True}


@pytest.mark.parametrize("name", ["aux", "CON", "nul.txt", "com1", "LPT9", "a:b", "end."])
def test_a_name_is_valid_on_windows(name):
    assert not ntpath.isreserved(load_job({"name": name, "data": "data.csv", "model": "y = x"}).name)
