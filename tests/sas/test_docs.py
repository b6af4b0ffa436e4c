"""The examples of docs/from-sas.md are what the importer writes."""

import re
from pathlib import Path

import pytest

from procreg.job import yaml_loader
from procreg.sas.syntax.functions import FUNCTIONS

PAGE = (Path(__file__).parents[2] / "docs/from-sas.md").read_text()
EXAMPLES = re.findall(r"```sas\n(.*?)```\s*```yaml\n(.*?)```", PAGE, re.DOTALL)
CONDITIONS = re.findall(r"^\| `(.*)` \| `(.*)` \|$", PAGE, re.MULTILINE)


def test_every_example_is_found():
    assert len(EXAMPLES) == PAGE.count("```sas") > 0
    assert len(CONDITIONS) > 5


@pytest.mark.parametrize(("program", "expected"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_example(translate, program, expected):
    assert list(translate(program).jobs[-1].items()) == list(
        yaml_loader.parse_text(expected, "page").to_builtin().items()
    )


@pytest.mark.parametrize(("sas", "sql"), CONDITIONS)
def test_condition(translate, sas, sql):
    program = f"data b; set a; if {sas}; proc reg; model y = x;"
    assert translate(program, {"a.csv": "x,y,z\n1,2,3\n"}, a="a.csv").job["where"] == sql


def test_the_page_lists_the_functions():
    row = next(line for line in PAGE.splitlines() if line.startswith("| Functions |"))
    assert set(re.findall(r"\b[A-Z][A-Z0-9]*\b", row)) == {
        name.upper() for name in [*FUNCTIONS, "input", "lag", "dif", "dim", "lbound", "hbound"]
    }
