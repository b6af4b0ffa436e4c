"""Values printed in Sheather, A Modern Approach to Regression with R (2009), and the income example."""

from decimal import Decimal

import pytest

import procreg
from tests.reference.results import analyze_model, get_paragraph_text, get_printed_cells, get_shared_path

INCOME = {"n": 100, "mean": {"income": 50000, "gpa": 3.0}, "std": {"income": 6000, "gpa": 0.4}, "corr": 0.8}


def analyze_textbook_data(name, model, *options, **keys):
    job = {
        "data": str(get_shared_path("data", "sheather", f"{name}.txt")),
        "model": model,
        "options": list(options),
        **keys,
    }
    return procreg.analyze(job)


def parse_published_values(text):
    """Return each number in `text`, with a tolerance of half a unit of its last printed digit."""
    return [pytest.approx(float(n), rel=0, abs=0.5001 * 10.0 ** Decimal(n).as_tuple().exponent) for n in text.split()]


def get_cells(table, *columns):
    return [value for row in table.select(columns).rows() for value in row]


ROOTS = {"derive": {"root_rooms": "sqrt(Rooms)", "root_crews": "sqrt(Crews)"}}
FITS = [
    ("changeover_times", "Changeover = New", {}, "17.8611 0.8905 -3.1736 1.4080", "7.556 0.04128 5.081"),
    ("bonds", "BidPrice = CouponRate", {}, "74.7866 2.8267 3.0661 0.3068", "4.175 0.7516 99.87"),
    (
        "bonds",
        "BidPrice = CouponRate",
        {"where": "_n_ not in (4, 13, 35)"},
        "57.2932 1.0358 4.8338 0.1082",
        "1.024 0.9852 1996",
    ),
    ("huber", "YBad = x", {}, "0.06833 0.63279 -0.08146 0.13595", "1.55 0.08237 0.3591"),
    ("huber", "YGood = x", {}, "-1.83167 0.19640 -0.95838 0.04219", "0.4811 0.9923 515.9"),
    ("huber", "YBad = x x*x", {}, "-1.74057 0.29702 -0.65945 0.08627 0.08349 0.01133", "0.4096 0.952 29.72"),
    ("cleaning", "Rooms = Crews", {}, "1.7847 2.0965 3.7009 0.2118", "7.336 0.8569 305.3"),
    ("cleaning", "root_rooms = root_crews", ROOTS, "0.2001 0.2758 1.9016 0.0936", "0.594 0.89 412.7"),
]


@pytest.mark.parametrize(("name", "model", "keys", "estimates", "fit"), FITS)
def test_fits(name, model, keys, estimates, fit):
    tables = analyze_textbook_data(name, model, **keys).tables
    assert get_cells(tables["ParameterEstimates"], "Estimate", "StdErr") == parse_published_values(estimates)
    assert [
        *get_cells(tables["FitStatistics"], "RootMSE", "RSquare"),
        tables["ANOVA"]["FValue"][0],
    ] == parse_published_values(fit)


def test_production_predictions():
    tables = analyze_textbook_data(
        "production", "RunTime = RunSize", predict=[{"RunSize": 50}, {"RunSize": 350}]
    ).tables
    actual_columns = get_cells(
        tables["Predictions"], "PredictedValue", "LowerCLMean", "UpperCLMean", "LowerCL", "UpperCL"
    )
    assert actual_columns[:5] == parse_published_values("162.7099 148.6204 176.7994 125.7720 199.6478")
    assert actual_columns[5:] == parse_published_values("240.4828 226.6220 254.3435 203.6315 277.3340")
    assert [tables["ANOVA"]["FValue"][0]] == parse_published_values("48.717")


@pytest.mark.parametrize(
    ("model", "published"),
    [
        ("Rooms = Crews", "16.58827 1.589410 31.58713 60.99899 45.810253 76.18773"),
        ("root_rooms = root_crews", "4.003286 2.789926 5.216646 7.806449 6.582320 9.030578"),
    ],
)
def test_cleaning_predictions_pass_through_derive(model, published):
    tables = analyze_textbook_data("cleaning", model, predict=[{"Crews": 4}, {"Crews": 16}], **ROOTS).tables
    assert get_cells(tables["Predictions"], "PredictedValue", "LowerCL", "UpperCL") == parse_published_values(published)


def test_huber_leverages():
    rows = analyze_textbook_data("huber", "YBad = x", "influence").tables["OutputStatistics"]
    assert get_cells(rows, "HatDiagonal") == parse_published_values("0.2897 0.2359 0.1974 0.1744 0.1667 0.9359")


def test_bonds_flags_and_refit():
    tables = analyze_textbook_data("bonds", "BidPrice = CouponRate", "refit", "clb").tables
    flags = tables["Flags"]
    assert flags.select("Observation", "Leverage", "Outlier", "Influential").rows() == [
        (4, "good", None, "yes"),
        (5, "good", None, None),
        (13, "bad", "yes", "yes"),
        (34, None, "yes", None),
        (35, "bad", "yes", "yes"),
    ]
    assert get_cells(flags, "HatDiagonal") == parse_published_values("0.153 0.124 0.218 0.049 0.187")
    assert get_cells(flags, "StudentResidual") == parse_published_values("1.838 1.001 2.848 -2.025 2.394")
    assert get_cells(tables["RefitEstimates"], "Estimate", "MainEstimate") == parse_published_values(
        "64.85297 74.7866 4.07438 3.0661"
    )
    assert get_cells(tables["ParameterEstimates"], "LowerCL", "UpperCL") == parse_published_values(
        "69.036 80.537 2.442 3.690"
    )


def test_inverse_response_power():
    result = analyze_textbook_data("responsetransformation", "y = x", "transform")
    actual_columns = result.tables["Transformations"].filter(Transformation="Inverse response")
    assert get_cells(actual_columns, "Lambda", "InverseResponseRSS") == parse_published_values("0.332116 265.875")
    assert "y_power: power(y, 0.332)" in get_paragraph_text(result)


def test_changeover_t_tests():
    tables = analyze_textbook_data("changeover_times", "Changeover = New", "ttest", "clb", tests=["New < 0"]).tables
    slope, (pooled, welch) = tables["ParameterEstimates"][1], tables["TTests"].iter_slices(1)
    assert get_cells(slope, "Estimate", "tValue", "Probt", "LowerCL", "UpperCL") == parse_published_values(
        "-3.17361 -2.254 0.0260 -5.96 -0.39"
    )
    assert get_cells(pooled, "Difference", "tValue", "Probt") == parse_published_values("-3.17361 -2.254 0.0260")
    assert get_cells(welch, "tValue", "DF", "Probt") == parse_published_values("-2.2086 93.714 0.0296")
    assert get_cells(tables["TestT"], "Probt") == parse_published_values("0.013")


def test_income_from_summary_statistics():
    options = "clb", "largesample", "interpret", {"alpha": 0.1}
    result = analyze_model(None, "income = gpa", *options, tests=["gpa > 10500"], data={"summary": INCOME})
    classical, large_sample = get_printed_cells(result, "ParameterEstimates"), result.tables["LargeSampleEstimates"][1]
    assert [classical[0][2], classical[1][2], classical[1][3]] == ["14000", "12000", "909.13729"]
    assert get_cells(result.tables["ParameterEstimates"][1], "LowerCL", "UpperCL") == parse_published_values(
        "10490.33 13509.67"
    )
    assert get_cells(large_sample, "StdErr", "LowerCL", "UpperCL") == parse_published_values(
        "904.534 10512.17 13487.83"
    )
    assert get_cells(result.tables["TestT"], "tValue", "Probt") == parse_published_values("1.6499 0.0511 1.6583 0.0486")
    assert dict(get_printed_cells(result, "Interpretation"))["Equation"] == "Predicted income = 14000 + 12000 * gpa"
