"""Tables with a column for each parameter."""

from collections.abc import Iterator

import numpy as np

from procreg.document.formats import BEST, FOUR_DECIMALS, GENERAL
from procreg.document.table import Item, Table
from procreg.listing.table_builder import TableBuilder, build_note
from procreg.listing.tables.variables import build_square_table
from procreg.model.fit_result import FitResult
from procreg.model.job_fit import ModelResult
from procreg.stats.arrays import BoolArray
from procreg.stats.covariance import Covariance
from procreg.stats.estimates import Collinearity


def build_model_crossproducts(result: ModelResult) -> Iterator[Item]:
    """Yield CrossProducts."""
    if result.crossproducts is not None:
        terms = [*result.fits[0].parameter_terms, *(fit.dependent_term for fit in result.fits)]
        title = "Model Crossproducts X'X X'Y Y'Y"
        yield build_square_table("CrossProducts", title, terms, result.crossproducts, BEST, result.fits[0].has_rows)


def build_inverse(result: FitResult) -> Iterator[Item]:
    """Yield InvXPX."""
    if (values := result.matrices.bordered_inverse) is not None:
        terms = [*result.parameter_terms, result.dependent_term]
        term_mask = np.column_stack([result.parameter_mask, result.has_rows])
        yield build_square_table("InvXPX", "X'X Inverse, Parameter Estimates, and SSE", terms, values, BEST, term_mask)


def build_estimate_matrices(result: FitResult) -> Iterator[Item]:
    """Yield CovB, CorrB, SeqParmEst, the collinearity diagnostics and ACovEst."""
    matrices, terms, mask = result.matrices, result.parameter_terms, result.parameter_mask
    names = result.model.parameter_names
    for name, title, values, format in (
        ("CovB", "Covariance of Estimates", matrices.covariance, BEST),
        ("CorrB", "Correlation of Estimates", matrices.correlation, FOUR_DECIMALS),
        ("SeqParmEst", "Sequential Parameter Estimates", matrices.sequential_estimates, BEST),
    ):
        if values is not None:
            yield build_square_table(name, title, terms, values, format, mask)
    if matrices.collinearity:
        yield _build_collinearity_table("CollinDiag", "Collinearity Diagnostics", names, matrices.collinearity, mask)
    if matrices.centered_collinearity:
        title = "Collinearity Diagnostics (intercept adjusted)"
        yield _build_collinearity_table(
            "CollinDiagNoInt", title, names[1:], matrices.centered_collinearity, mask[:, 1:]
        )
    if matrices.robust_covariance is not None:
        title = f"{result.covariance.family} Covariance of Estimates"
        yield build_square_table("ACovEst", title, terms, matrices.robust_covariance, BEST, mask)
        yield from build_method_note(result.has_rows, result.covariance)


def build_method_note(group_mask: BoolArray, covariance: Covariance) -> Iterator[Item]:
    """Yield a note that names the estimator, if a title with its family does not."""
    if covariance.method != covariance.family:
        yield build_note(group_mask, f"The consistent covariances are {covariance.method}.")


def _build_collinearity_table(
    name: str, title: str, names: list[str], collinearity: Collinearity, name_mask: BoolArray
) -> Table:
    builder = TableBuilder(collinearity.present)
    columns = [
        builder.build_integers("Number", "Number", np.arange(1, len(names) + 1)[None], is_stub=True),
        builder.build_numbers("Eigenvalue", "Eigenvalue", collinearity.eigenvalues),
        builder.build_numbers("ConditionIndex", "Condition Index", collinearity.condition_indices),
        *builder.build_matrix(names, collinearity.proportions, GENERAL, name_mask, "Proportion of Variation"),
    ]
    return builder.build_table(name, title, columns)
