import pickle
from datetime import date

import pytest

from procreg.errors import SourceLocation
from procreg.expressions.params import (
    TextParameter,
    get_typed_parameter,
    mask_environment,
    substitute_with_environment,
)

LOCATION = SourceLocation("job.yaml")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2024", 2024),
        (TextParameter("2024"), "2024"),
        ("0.50", 0.5),
        ("-1e-3", -0.001),
        ("007", "007"),
        ("12345678901234567890123", "12345678901234567890123"),
        ("1e999", "1e999"),
        ("TRUE", True),
        ("NO", "NO"),
        ("2026-01-31", date(2026, 1, 31)),
        ("2026-13-01", "2026-13-01"),
    ],
)
def test_a_query_parameter_has_its_yaml_type(value, expected):
    actual = get_typed_parameter("P", {"p": value}, LOCATION)
    assert (actual, type(actual)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("template", "value", "file_name", "expected"),
    [
        ("${env:ROOT}/${site}.csv", "/srv/private", None, "${env:ROOT}/north.csv"),
        ("${env:ROOT}/a.csv", "a", "a/a.csv", "${env:ROOT}/a.csv"),
        ("${env:ROOT}/*.csv", "./private//lab/", "private/lab/b.csv", "${env:ROOT}/b.csv"),
        ("${env:ROOT}", "/srv/private/*.csv", "/srv/private/b.csv", "${env:ROOT}/b.csv"),
        ("${site}/*.csv", "north", "north/b.csv", "north/b.csv"),
    ],
)
def test_environment_values_are_masked(monkeypatch, template, value, file_name, expected):
    monkeypatch.setenv("ROOT", value)
    path = substitute_with_environment(template, {"site": "north"}, LOCATION)
    assert path == template.replace("${env:ROOT}", value).replace("${site}", "north")
    assert mask_environment(pickle.loads(pickle.dumps(path)), file_name) == expected
