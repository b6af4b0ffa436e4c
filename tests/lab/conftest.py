import polars as pl
import pytest

import procreg
from procreg.document.figure import Figure


@pytest.fixture
def analyze():
    """Return a function that analyzes a dict of columns. Its keyword arguments are the job's keys."""

    def analyze_columns(columns, model="y = x", **job_keys):
        frame = pl.DataFrame(columns, strict=False).fill_nan(None)
        return procreg.analyze({"model": model, **job_keys}, frame)

    return analyze_columns


@pytest.fixture
def list_figures():
    def list_named_figures(result, name):
        blocks = [*page.blocks for page in result._get_listing().pages]
        return [block for block in blocks if isinstance(block, Figure) and block.name == name]

    return list_named_figures
