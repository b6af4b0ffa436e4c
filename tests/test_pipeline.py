"""`check` takes the path of `run`, and so stops wherever that would."""

import pytest

from tests.support.commands import run_cli, write_job


@pytest.mark.parametrize(
    ("extra_yaml", "files"),
    [
        ("report: {templates: missing}", {}),
        ("report: {templates: custom, formats: html}", {"custom/report.html": "{% if %}"}),
        ("report: {templates: custom, formats: html}", {"custom/report.html": "{{ undefined_name }}"}),
        ("report: {templates: custom, formats: text}", {"custom/report.txt": "{{ 1 / 0 }}"}),
        ("", {"out/index.html": "<p>Someone else's page</p>"}),
    ],
    ids=["missing templates", "template syntax", "undefined variable", "template error", "foreign index"],
)
def test_check_exits_2_where_run_does(tmp_path, extra_yaml, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    job = write_job(tmp_path, extra_yaml=f"plots: none\n{extra_yaml}")
    check_result, run_result = (
        run_cli(command, job, "--out", tmp_path / "out", "--quiet") for command in ("check", "run")
    )
    assert (check_result.status, run_result.status) == (2, 2)
    assert check_result.stderr == run_result.stderr
