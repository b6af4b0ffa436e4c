"""The value labels of Stata and SPSS files, as they pass through steps and queries into comparisons."""

from collections.abc import Collection, Iterator, Mapping

import polars as pl

from procreg.errors import JobError, suggest_choice
from procreg.expressions.ast import Call, ColumnReference, Constant, Expression, Literal, ParameterValue, Tree
from procreg.expressions.functions import EQUALITY_TESTS
from procreg.expressions.parser import quote_column_name
from procreg.expressions.scope import Scope, resolve_copies
from procreg.values.numbers import NumberNotation

type ValueLabels = Mapping[str, Mapping[float, str]]  # by column, the label of each code; {} if it has only numbers


def get_value_labels(source: object) -> ValueLabels:
    """Return the value labels of `source`. Most kinds of source have none."""
    value_labels: ValueLabels = getattr(source, "value_labels", {})
    return value_labels


def validate_compared_labels(
    expression: Expression, scope: Scope, value_labels: ValueLabels, number_columns: Collection[str]
) -> None:
    """Raise JobError if `expression` tests a column of `value_labels` for a text that no value can have."""
    for name, literal in _iter_text_comparisons(expression.tree):
        column, text = resolve_copies(scope[name.casefold()]), str(literal.value).strip()
        if not isinstance(column, str) or (labels := value_labels.get(column)) is None:
            continue
        texts = [label.strip() for label in labels.values()]
        # Codes that share a label are told apart as `Active (2)`, if both occur.
        if not text or text in texts or text.rpartition(" (")[0] in texts:
            continue
        if not NumberNotation().match_numbers(pl.Series([text])).item():
            hint = (
                suggest_choice(text, texts)
                if labels
                else "Here it has only numbers: compare it with one, or use `is null`."
            )
            raise JobError(expression.location, f"no value of '{name}' has the label '{text}'. {hint}")
        if isinstance(literal, ParameterValue) and column in number_columns:  # it takes the column's type
            continue
        if label := labels.get(pl.Series([text]).cast(pl.Float64, strict=False).item(), "").strip():
            reason = f"'{text}' is compared with the value labels of '{name}', where that code is '{label}'."
            hint = f"Write that label, or compare the code as a number: cast({quote_column_name(name)} as double)."
            raise JobError(expression.location, f"{reason} {hint}")


def _iter_text_comparisons(tree: Tree) -> Iterator[tuple[str, Literal]]:
    """Yield each column with each text that it is tested for, by =, <> or `in`."""
    if not isinstance(tree, Call):
        return
    names = [argument.name for argument in tree.arguments if isinstance(argument, ColumnReference)]
    literals = [argument for argument in tree.arguments if isinstance(argument, Constant | ParameterValue)]
    is_simple = len(names) == 1 and len(literals) == len(tree.arguments) - 1
    if tree.name in EQUALITY_TESTS and is_simple and all(isinstance(literal.value, str) for literal in literals):
        yield from ((names[0], literal) for literal in literals)
    for argument in tree.arguments:
        yield from _iter_text_comparisons(argument)
