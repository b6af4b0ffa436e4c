"""Follows the advice of errors, as a user would."""

import re

import pytest
import yaml

from procreg.errors import DataError
from tests.support.readers import XY, read_source


def get_choices(data, column_types=XY):
    """Return the choices in the error for `data`, each parsed from the message as a mapping of keys."""
    with pytest.raises(DataError) as raised:
        read_source(data, column_types)
    choices = re.findall(r"put (`.*?`) under `data`", str(raised.value))
    return [yaml.safe_load(choice.replace("` and `", "\n").strip("`")) for choice in choices]


def follow_advice(data, expected_keys, column_types=XY):
    """Assert that the first choice of each error is the next of `expected_keys`, and return the final result."""
    for keys in expected_keys:
        assert get_choices(data, column_types)[0] == keys
        data = data | keys
    return read_source(data, column_types)
