"""The deletion statistics of a row that makes up nearly all of SSE, against a fit without that row."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

from procreg.data import dataset
from tests.reference.results import analyze_model, build_design, simulate_data


@pytest.mark.parametrize("outlier", [1e5, 1e9, 1e14])
def test_rstudent_of_a_gross_outlier_equals_real_deletion(outlier, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_CHUNK_ROWS", 7)
    frame = simulate_data(45).with_row_index("row")
    frame = frame.with_columns(y=pl.when(pl.col("row") == pl.col("row").max().over("g")).then(outlier).otherwise("y"))
    table = analyze_model(frame, "y = x1 x2", "influence", by="g", weight="w").tables["OutputStatistics"]
    for (name,), group in frame.partition_by("g", as_dict=True).items():
        x, y, w = build_design(group, "x1", "x2"), group["y"].to_numpy(), group["w"].to_numpy()
        deleted = sm.WLS(y[:-1], x[:-1], w[:-1]).fit()
        prediction_variance = deleted.scale / w[-1] + x[-1] @ deleted.cov_params() @ x[-1]
        expected = (y[-1] - x[-1] @ deleted.params) / np.sqrt(prediction_variance)
        assert table.filter(g=name)["RStudent"][-1] == pytest.approx(expected, rel=1e-9)


def test_rstudent_is_infinite_where_the_other_rows_fit_exactly():
    frame = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": [0.1, 0.2, 9, 0.4, 0.5]})
    assert analyze_model(frame, "y = x", "influence").tables["OutputStatistics"]["RStudent"][2] == np.inf
