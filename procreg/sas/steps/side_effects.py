"""What a step that is not translated may have made or changed."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from procreg.sas.steps.library import LAST_DATA_SET, build_name_pattern
from procreg.sas.syntax.statement import Statement, Token, TokenType, build_word

ANY_NAME = re.compile(".*", re.DOTALL)
# These write only where an option such as OUT= says. Any other procedure may make a data set without naming it.
READ_ONLY_PROCEDURES = frozenset(
    {"anova", "autoreg", "boxplot", "chart", "compare", "contents", "corr", "cport", "export", "format", "freq"}
    | {"g3d", "gchart", "gcontour", "genmod", "glm", "glmselect", "gplot", "greplay", "import", "lifetest", "loess"}
    | {"logistic", "means", "mixed", "nlin", "npar1way", "odstext", "options", "phreg", "plot", "print", "printto"}
    | {"quantreg", "reg", "report", "robustreg", "sgpanel", "sgplot", "sgrender", "sgscatter", "summary", "surveyreg"}
    | {"surveyfreq", "surveymeans", "tabulate", "template", "transreg", "ttest", "univariate", "glimmix", "rsreg"}
)
# Any name in these may be that of a data set which they change.
IN_PLACE_PROCEDURES = ("datasets", "delete", "ds2", "fedsql", "append", "sort")
# These can write any data set without naming it in their own text.
OPAQUE_PROCEDURES = ("copy", "cimport", "lua", "python", "groovy", "cas", "migrate", "upload", "download")
TARGET_KEYWORDS = {"sql": ("table", "view", "update", "into"), "iml": ("create", "edit"), "optmodel": ("data",)}


def get_procedure_name(statement: Statement) -> str:
    """Return the case-folded name in a PROC statement, or "" for another statement."""
    is_procedure = statement.tokens[0].key == "proc" and len(statement.tokens) > 1
    return statement.tokens[1].text.casefold() if is_procedure else ""


def iterate_written_names(step: Sequence[Statement]) -> Iterator[Token]:
    """Yield the name of each data set that `step` may write."""
    procedure = get_procedure_name(step[0])
    any_name = Token(TokenType.MACRO, "&any", step[0].location)
    if procedure in OPAQUE_PROCEDURES or procedure.startswith("&"):
        yield any_name
    for tokens in (statement.tokens for statement in step):
        statement = Statement(tokens, 0)
        sorts_a_copy = procedure == "sort" and (statement.keyword != "proc" or statement.contains_pair("out", "="))
        if statement.keyword == "data":
            statement.position = 1
            while not (statement.is_exhausted or statement.peek_matches("/")):
                if not statement.peek_matches("(", "_null_"):
                    yield statement.peek()
                statement.skip_value()
        elif (procedure, statement.keyword) in (("datasets", "copy"), ("iml", "submit")):
            yield any_name
        elif procedure in IN_PLACE_PROCEDURES and not sorts_a_copy:
            names = [token for token in tokens[1:] if token.type is not TokenType.SYMBOL]
            yield from names
            if procedure == "sort" and not statement.contains_pair("data", "="):
                yield build_word(LAST_DATA_SET, statement.location)
            if procedure == "datasets":
                yield from (Token(TokenType.MACRO, f"&library..{name.text}", name.location) for name in names)
        is_ods_output = [token.key for token in tokens[:2]] == ["ods", "output"]
        for before, middle, after in zip(tokens, tokens[1:], [*tokens[2:], tokens[0]], strict=False):
            if middle.key == "=" and (before.key.startswith("out") or before.key.endswith("out") or is_ods_output):
                if before.key != "outfile":
                    yield after
            elif before.key in TARGET_KEYWORDS.get(procedure, ()) or (tokens[0].key, before.key) == ("delete", "from"):
                yield middle


def may_write_unnamed(step: Sequence[Statement]) -> bool:
    """Return whether `step` may make a data set such as DATA1, and so change _LAST_."""
    has_unnamed_output = any(
        statement.tokens[0].key == "output" and not statement.contains_pair("out", "=") for statement in step
    )
    return has_unnamed_output or get_procedure_name(step[0]) not in READ_ONLY_PROCEDURES


def iterate_assigned_macro_variables(statement: Statement) -> Iterator[re.Pattern[str]]:
    """Yield a pattern for each macro variable that `statement` may assign when its step runs."""
    tokens = statement.tokens
    for index, token in enumerate(tokens[:-3]):
        if token.key in ("symput", "symputx"):
            argument, following = tokens[index + 2 : index + 4]
            if argument.type is TokenType.TEXT and following.key in (",", "||"):
                yield re.compile(build_name_pattern(argument).pattern.strip("\\ ") + ".*" * (following.key == "||"))
            else:
                yield ANY_NAME
    if tokens[0].key == "select":
        is_range = any(
            left.key in ("-", "thru", "through") and right.key in (":", "from") for left, right in pairwise(tokens)
        )
        for colon, name in pairwise(tokens):
            if colon.key == ":":
                yield (
                    re.compile(re.escape(name.key.rstrip("0123456789")) + ".*")
                    if is_range
                    else build_name_pattern(name)
                )


def iterate_written_files(step: Sequence[Statement]) -> Iterator[Token]:
    """Yield the paths and filerefs that PROC EXPORT or a FILE statement writes."""
    for tokens in (statement.tokens for statement in step):
        if tokens[0].key == "file" and tokens[1:]:
            yield tokens[1]
        elif tokens[0].key == "proc" and get_procedure_name(step[0]) == "export":
            yield from (path for name, path in zip(tokens, tokens[2:], strict=False) if name.key in ("outfile", "file"))
