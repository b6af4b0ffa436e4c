"""Rewrite a MariaDB or MySQL query so that its FLOAT columns arrive unrounded.

The text protocol sends a FLOAT with 6 digits, and a DOUBLE in full. A UNION ALL with an empty SELECT of DOUBLE columns
widens them. Unlike a derived table, it streams the rows in the query's order.
"""

from collections.abc import Collection, Sequence

from procreg.data.readers.sql import SqlToken, SqlTokenType

MAX_ROW_LIMIT = 2**64 - 1
SET_OPERATORS = frozenset({"union", "except", "intersect"})
LIMIT_KEYWORDS = frozenset({"limit", "fetch"})


def remove_row_limit(tokens: Sequence[SqlToken]) -> Sequence[SqlToken]:
    """Return `tokens` without the LIMIT clause of the outermost query."""
    return tokens[: _find_clause(tokens, LIMIT_KEYWORDS)]


def widen_float_columns(
    tokens: Sequence[SqlToken], float_indices: Collection[int], column_count: int
) -> Sequence[SqlToken]:
    """Return a query with the rows of `tokens`, whose columns at `float_indices` are DOUBLE."""
    values = ", ".join("0e0" if index in float_indices else "null" for index in range(column_count))
    empty_branch = _build_token(f"union all select {values} from dual where false")
    if _find_clause(tokens, SET_OPERATORS) < len(tokens):
        end = _find_clause(tokens, {"order", *LIMIT_KEYWORDS})
        return [*tokens[:end], empty_branch, *tokens[end:]]
    # The server ignores the ORDER BY of a branch that has no LIMIT.
    has_limit = _find_clause(tokens, LIMIT_KEYWORDS) < len(tokens)
    closing = _build_token(")" if has_limit else f"limit {MAX_ROW_LIMIT})")
    start = _find_main_query(tokens)
    return [*tokens[:start], _build_token("("), *tokens[start:], closing, empty_branch]


def _build_token(text: str) -> SqlToken:
    return SqlToken(SqlTokenType.SYMBOL, f"\n{text} ", depth=0)  # the line break ends a comment before it


def _find_clause(tokens: Sequence[SqlToken], keywords: Collection[str]) -> int:
    """Return the index of the first of `keywords` in the outermost query, or the number of tokens."""
    for index, token in enumerate(tokens):
        if token.depth == 0 and token.keyword in keywords and tokens[index - 1].text != ".":
            return index
    return len(tokens)


def _find_main_query(tokens: Sequence[SqlToken]) -> int:
    """Return the index at which the query starts after its WITH clause, which cannot stand in parentheses."""
    previous_text = ")"
    for index, token in enumerate(tokens):
        if token.depth == 0 and token.is_code:
            if token.keyword in ("select", "values") or (token.text == "(" and previous_text == ")"):
                return index
            previous_text = token.text
    return 0
