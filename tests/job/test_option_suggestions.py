import pytest

from procreg.job.option_suggestions import suggest_option
from procreg.job.options import OPTIONS_BY_ALIAS


@pytest.mark.parametrize(
    ("name", "expected"),
    [("influance", "influence"), ("vfi", "vif"), ("alhpa", "alpha"), ("vifs", "vif"), ("scor2", "scorr2")],
)
def test_a_typing_error_is_corrected(name, expected):
    assert suggest_option(name, OPTIONS_BY_ALIAS) == f"Did you mean '{expected}'?"


@pytest.mark.parametrize(
    ("name", "expected"), [("SS3", "ss2"), ("hac", "neweywest"), ("nw", "neweywest"), ("fe", "absorb")]
)
def test_another_tools_name_leads_to_the_same_meaning(name, expected):
    assert expected in suggest_option(name, OPTIONS_BY_ALIAS)


@pytest.mark.parametrize("name", ["aicc", "pcorr3", "ssr", "mae", "dic", "gls", "ss"])
def test_a_different_statistic_is_not_suggested(name):
    assert "Did you mean" not in suggest_option(name, OPTIONS_BY_ALIAS)
