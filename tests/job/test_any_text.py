"""Any input gives a result or a JobError. Any other exception fails these tests as a ProcregError."""

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

import procreg
from procreg.errors import JobError
from procreg.job.load import load_job
from procreg.job.options import OPTIONS_BY_ALIAS
from procreg.job.spec import Job
from procreg.job.validators import get_declared_keys

quick_settings = settings(max_examples=150, derandomize=True, deadline=None, database=None)
DATA = pl.DataFrame(
    {
        "x1": [1.0, 2, 3, 4, 5, 7],
        "x2": [0.0, -1, None, 8, 3, 1],
        "y": [2.0, 4, 5, 4, 5, 9],
        "t": ["a", "b", None, "a", "7", "b"],
        "d": [f"2026-01-0{day}" for day in range(1, 7)],
    }
)
NAMES = ["x1", "x2", "y", "t", "d", "_n_", "intercept", "${p}", "nope"]
LITERALS = ["0", "1", "2.5", "-3", "1e308", "'a'", "''", "'2026-01-03'", "'%['", "null", "true"]
SYMBOLS = ["+", "-", "*", "/", "%", "=", "<", ">", "<>", "(", ")", ",", "'", '"', "{", "}", ":", "--", "||", "é", "\0"]
OPERATORS = ["+", "-", "*", "/", "%", "=", "<", "<>", "and", "or", "||", "like"]
FUNCTIONS = ["ln", "round", "power", "least", "coalesce", "nullif", "substr", "left", "replace", "concat", "year", "pi"]


def build_token_sequences(*vocabularies):
    return st.lists(st.sampled_from([token for tokens in vocabularies for token in tokens]), max_size=7).map(" ".join)


def build_compound_expressions(operands):
    return st.one_of(
        st.builds("({} {} {})".format, operands, st.sampled_from(OPERATORS), operands),
        st.builds("{}({})".format, st.sampled_from(FUNCTIONS), st.lists(operands, max_size=3).map(", ".join)),
        st.builds("case when {} then {} else {} end".format, operands, operands, operands),
        st.builds("({} in ({}, {}))".format, operands, operands, operands),
        st.builds("({} is null)".format, operands),
        st.builds("cast({} as {})".format, operands, st.sampled_from(["double", "integer", "text", "date"])),
    )


EXPRESSIONS = st.recursive(st.sampled_from(NAMES + LITERALS), build_compound_expressions, max_leaves=5)
WORDS = st.sampled_from(
    [*get_declared_keys(Job), *OPTIONS_BY_ALIAS, *NAMES, *LITERALS, "", "none", "y = x1", "stepwise"]
)
VALUES = st.recursive(
    WORDS | st.none(), lambda v: st.lists(v, max_size=3) | st.dictionaries(WORDS, v, max_size=2), max_leaves=5
)


def assert_result_or_job_error(keys):
    try:
        tables = procreg.analyze({"params": {"p": "1"}, "model": "y = x1 x2"} | keys, DATA).tables
    except JobError as error:
        assert error.problem.rstrip("`").endswith((".", "?"))
    else:
        assert "ParameterEstimates" in tables


@quick_settings
@given(build_token_sequences(NAMES, SYMBOLS, ["x:", "_all_", "x1-x2"]))
def test_any_model(text):
    assert_result_or_job_error({"model": f"y = {text}"})


@quick_settings
@given(st.sampled_from(["tests", "mtests", "restrict"]), build_token_sequences(NAMES, LITERALS, SYMBOLS))
def test_any_equation(key, text):
    assert_result_or_job_error({key: text})


@quick_settings
@given(
    EXPRESSIONS | build_token_sequences(NAMES, LITERALS, SYMBOLS, FUNCTIONS),
    st.sampled_from(["where", "id", "by", "weight"]),
)
def test_any_expression(text, key):
    assert_result_or_job_error({"where": text} if key == "where" else {"derive": {"z": text}, key: "z"})


@quick_settings
@given(st.dictionaries(st.sampled_from(list(get_declared_keys(Job))), VALUES, max_size=2))
def test_any_keys(keys):
    assert_result_or_job_error(keys)


@quick_settings
@given(
    build_token_sequences(
        ["\n", "  ", "- ", "? ", "&a", "*a", "<<:", "---", "|", "#", "[", "]", "title:", "options:"], SYMBOLS
    )
)
def test_any_yaml(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_text(f"data: a.csv\nmodel: y = x\n{text}", encoding="utf-8")
    try:
        assert load_job(path).name == "any"
    except JobError as error:
        assert error.place.file == str(path)
