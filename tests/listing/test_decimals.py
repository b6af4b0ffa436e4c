"""SAS 9.4's formats of the per-row table, and the decimals that are added where those would hide variation."""

import numpy as np
import polars as pl
import pytest

from tests.reference.results import analyze_model, get_printed_cells

MASSES = np.array([1000.20, 1000.26, 1000.24, 1000.31, 1000.35])


@pytest.mark.parametrize("offset", [0, 1e6, -5e4, 1e9])
@pytest.mark.parametrize("unit", [1, 1e-3, 1e-12])
def test_printed_values_resolve_the_root_mse(offset, unit):
    frame = pl.DataFrame({"x": range(5), "y": (MASSES + offset) * unit})
    result = analyze_model(frame, "y = x", "clm", "cli", "clb", predict=[{"x": 2.5}], plots="none")
    tolerance = result.tables["FitStatistics"]["RootMSE"][0] / 2
    limits = ["LowerCLMean", "UpperCLMean", "LowerCL", "UpperCL"]
    for table, indices, names in [
        ("OutputStatistics", [1, 2, 4, 5, 6, 7], ["DepVar", "PredictedValue", *limits]),
        ("Predictions", [2, 4, 5, 6, 7], ["PredictedValue", *limits]),
        ("ParameterEstimates", [2, 6, 7], ["Estimate", "LowerCL", "UpperCL"]),
    ]:
        printed = np.array(get_printed_cells(result, table))[:, indices].astype(float)
        assert printed == pytest.approx(result.tables[table].select(names).to_numpy(), rel=0, abs=tolerance)
    assert float(get_printed_cells(result, "FitStatistics")[1][1]) == pytest.approx(
        frame["y"].mean(), rel=0, abs=tolerance
    )


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ([199, 205, 196, 230], ["199", "205", "196", "230"]),
        ([24, 31.5, 20, 40], ["24.0", "31.5", "20.0", "40.0"]),
        ([3.929, 281.422, 50.155, 100], ["3.93", "281.42", "50.16", "100.00"]),
        ([0.019812, -0.01765, 0.1, None], ["0.01981", "-0.01765", "0.10000", "."]),
        (MASSES[:4].tolist(), ["1000.20", "1000.26", "1000.24", "1000.31"]),
    ],
)
def test_the_dependent_has_one_number_of_decimals(y, expected):
    result = analyze_model(pl.DataFrame({"x": range(4), "y": y}, strict=False), "y = x", "p", plots="none")
    assert [row[1] for row in get_printed_cells(result, "OutputStatistics")] == expected


def test_the_star_chart_has_a_star_for_each_half():
    result = analyze_model(pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]}), "y = x", "r", plots="none")
    assert [row[6:8] for row in get_printed_cells(result, "OutputStatistics")] == [
        ["-1.414", "|    **|      |"],
        ["0.802", "|      |*     |"],
        ["1.250", "|      |**    |"],
        ["-0.802", "|     *|      |"],
        ["-0.354", "|      |      |"],
    ]
