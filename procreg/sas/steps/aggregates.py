"""SAS's descriptive statistics, under VARDEF=DF and PCTLDEF=5, in terms of SQL's aggregate functions."""

import re
from collections.abc import Callable

from procreg.sas.syntax.ast import (
    MISSING,
    ONE,
    ZERO,
    Constant,
    Node,
    build_case,
    build_operation,
    convert_to_number,
)

STATISTIC_ALIASES = {"avg": "mean", "stddev": "std", "stdmean": "stderr", "count": "n", "freq": "n"}
STATISTIC_ALIASES |= {"q1": "p25", "q3": "p75", "median": "p50"}
SQL_AGGREGATES = {"mean": "avg", "sum": "sum", "std": "stddev_samp", "var": "var_samp"}
DERIVED_STATISTICS = ("n", "nmiss", "min", "max", "range", "uss", "css", "stderr", "cv", "t", "qrange", "sumwgt")
PERCENTILE = re.compile(r"p([1-9][0-9]?)")

type Aggregator = Callable[..., Node]  # takes an SQL aggregate's name and arguments


def is_statistic(name: str) -> bool:
    """Return whether `build_statistic` knows the keyword `name`."""
    name = STATISTIC_ALIASES.get(name, name)
    return name in SQL_AGGREGATES or name in DERIVED_STATISTICS or bool(PERCENTILE.fullmatch(name))


def build_percentile(value: Node, percent: float, aggregate: Aggregator) -> Node:
    """Return the empirical distribution's inverse, averaged where it is flat: SAS's definition 5."""
    return aggregate("percentile", convert_to_number(value), Constant(percent))


def build_statistic(name: str, value: Node, aggregate: Aggregator) -> Node:
    """Return the statistic with the keyword `name` of the non-missing values of `value`."""
    name = STATISTIC_ALIASES.get(name, name)

    def build(other_name: str) -> Node:
        return build_statistic(other_name, value, aggregate)

    if name in SQL_AGGREGATES:
        return aggregate(SQL_AGGREGATES[name], convert_to_number(value))
    if match := PERCENTILE.fullmatch(name):
        return build_percentile(value, float(match[1]), aggregate)
    match name:
        case "n" | "sumwgt":
            return aggregate("count", value)
        case "min" | "max":
            return aggregate(name, value)
        case "nmiss":
            return build_operation("-", aggregate("count"), build("n"))
        case "range":
            return build_operation("-", convert_to_number(build("max")), convert_to_number(build("min")))
        case "qrange":
            return build_operation("-", build("p75"), build("p25"))
        case "uss":
            return aggregate("sum", build_operation("power", convert_to_number(value), Constant(2.0)))
        case "css":
            return build_operation("*", aggregate("var_pop", convert_to_number(value)), build("n"))
        case "stderr":
            return build_operation("/", build("std"), build_operation("sqrt", build("n")))
        case "cv":
            return build_operation("/", build_operation("*", Constant(100.0), build("std")), build("mean"))
    assert name == "t"
    return build_operation("/", build("mean"), build("stderr"))


def build_weighted_statistic(name: str, value: Node, weight: Node, aggregate: Aggregator) -> Node | None:
    """Return the weighted statistic `name`, or None if it is not translated. A negative weight counts as 0."""
    name = STATISTIC_ALIASES.get(name, name)
    if name in ("n", "nmiss", "min", "max", "range"):
        return build_statistic(name, value, aggregate)
    weight = build_case([(build_operation("<>", value, MISSING), build_operation("greatest", weight, ZERO))], MISSING)
    if name == "sumwgt":
        return aggregate("sum", weight)
    if name not in ("sum", "mean"):
        return None
    total = aggregate("sum", build_operation("*", weight, convert_to_number(value)))
    return total if name == "sum" else build_operation("/", total, aggregate("sum", weight))


def build_formatted_number(value: Node, width: int) -> Node:
    """Return `value` rounded as the format BESTw. prints it, which is how a macro variable receives it."""
    magnitude = build_operation("abs", value)
    extra_digits = build_operation("greatest", build_operation("floor", build_operation("log10", magnitude)), ZERO)
    used_columns = build_operation("+", extra_digits, build_operation("<", value, ZERO), ONE, ONE)
    decimals = build_operation("greatest", build_operation("-", Constant(float(width)), used_columns), ZERO)
    is_tiny = build_operation(
        "and", build_operation(">", magnitude, ZERO), build_operation("<", magnitude, Constant(1e-4))
    )
    is_exponential = build_operation("or", is_tiny, build_operation(">=", magnitude, Constant(10.0 ** (width - 1))))
    message = "SAS would round this macro variable in scientific notation. Use a join in its place, and import again."
    return build_operation("check", build_operation("round", value, decimals), is_exponential, Constant(message))
