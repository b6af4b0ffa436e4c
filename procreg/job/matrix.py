"""The `matrix` key: one run for each combination of parameter values."""

import math
from collections import Counter
from collections.abc import Mapping
from itertools import product
from pathlib import Path

from procreg import limits
from procreg.errors import JobError
from procreg.job.job_file import JobFile
from procreg.job.spec import MATRIX
from procreg.job.validators import JobContext


def expand_matrix(job_file: JobFile, overrides: Mapping[str, str]) -> list[dict[str, str]]:
    """Return the parameters of each run, by case-folded name. One of `overrides` replaces that name's values.

    A job without a matrix has one run, with no parameters.
    """
    node = job_file.keys.get("matrix")
    if node is None:
        return [{}]
    axes = {name.casefold(): values for name, values in MATRIX.read(node, JobContext({}, Path())).items()}
    for name, values in axes.items():
        if not values:
            raise JobError(node.location, f"'{name}' has no values. List some, as in `{name}: [north, south]`.")
        for value, count in Counter(values).items():
            if count > 1:
                raise JobError(node.location, f"'{name}' lists the value '{value}' {count} times. Keep one.")
    for name, override in overrides.items():
        if values := axes.get(name.casefold(), ()):
            # The listed value is preferred, as it records whether it was quoted.
            axes[name.casefold()] = (next((value for value in values if value == override), override),)
    combination_count = math.prod(map(len, axes.values()))
    if combination_count > limits.MAX_MATRIX_COMBINATIONS:
        limit = f"the limit is {limits.MAX_MATRIX_COMBINATIONS:,}"
        raise JobError(node.location, f"the matrix has {combination_count:,} combinations, and {limit}. Split the job.")
    return [dict(zip(axes, combination, strict=True)) for combination in product(*axes.values())]
