"""The macro functions, macro quoting, and the expressions of %EVAL and %SYSEVALF.

Every function maps text to text, and raises ValueError if it has no result that is certain to be SAS's.
"""

import math
import operator
import re
from collections.abc import Callable
from typing import Any

MASK_OFFSET = 0xF0000  # quoted ASCII characters move to a private-use plane, where no pattern matches them
MASK_TABLE = {code: MASK_OFFSET + code for code in range(128)}
UNMASK_TABLE = {masked: code for code, masked in MASK_TABLE.items()}
DEFAULT_DELIMITERS = " \t\n!$%&()*+,-./;<^|"
QUOTING_FUNCTIONS = frozenset({"str", "nrstr", "quote", "nrquote", "bquote", "nrbquote", "unquote"})
MAX_EXPRESSION_DEPTH = 40
MAX_EXPONENT = 1000

OPERATOR_ALIASES = {"eq": "=", "ne": "^=", "~=": "^=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "#": "in"}
OPERATOR_ALIASES |= {"&": "and", "|": "or", "^": "not", "~": "not"}
COMPARISONS = {
    "=": operator.eq,
    "^=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
PRECEDENCE = {"or": 1, "and": 2, **dict.fromkeys([*COMPARISONS, "in"], 3), "+": 5, "-": 5, "*": 6, "/": 6, "**": 8}
PREFIX_PRECEDENCE = {"not": 4, "+": 7, "-": 7}
EXPRESSION_ELEMENT = re.compile(
    r"""(?P<operator>\*\*|[<>^~]=|[-+*/()<>=&|^~#]|(?<![^\s()])(?:eq|ne|lt|le|gt|ge|and|or|not|in)(?![^\s()]))
    |'[^']*'|"[^"]*"|[0-9.]+e[-+][0-9]+|\w+|.""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
FLOAT = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?", re.IGNORECASE)


def mask_text(text: str) -> str:
    """Return `text` with its characters hidden from the macro processor, as %STR and %BQUOTE do."""
    return text.translate(MASK_TABLE)


def unmask_text(text: str) -> str:
    """Undo `mask_text`."""
    return text.translate(UNMASK_TABLE)


def evaluate_integer(expression: str) -> int:
    """Evaluate `expression` as %EVAL does."""
    return int(_MacroExpression(expression, INTEGER).evaluate())


def _format_number(value: float) -> str:
    return f"{value:.15g}"


class _MacroExpression:
    """A precedence-climbing evaluator. An operand is any text between operators, and may be empty."""

    def __init__(self, expression: str, number_pattern: re.Pattern[str]) -> None:
        self.number_pattern = number_pattern
        self.elements: list[tuple[str, str]] = []  # an operator and "", or "" and an operand
        for match in EXPRESSION_ELEMENT.finditer(expression):
            if symbol := (match["operator"] or "").casefold():
                self.elements.append((OPERATOR_ALIASES.get(symbol, symbol), ""))
            elif self.elements and not self.elements[-1][0]:
                self.elements[-1] = ("", self.elements[-1][1] + match[0])
            elif not match[0].isspace():
                self.elements.append(("", match[0]))
        self.elements = [("end", ""), *reversed(self.elements)]

    def evaluate(self) -> float:
        value = self._evaluate_operators(0, 0)
        if len(self.elements) > 1:
            raise ValueError("its parentheses or operators do not match")
        return self._parse_number(value)

    def _parse_number(self, text: str) -> float:
        if not self.number_pattern.fullmatch(text):
            raise ValueError(f"'{text[:40]}' is not {'an integer' if self.number_pattern is INTEGER else 'a number'}")
        return int(text) if self.number_pattern is INTEGER else float(text)

    def _evaluate_operators(self, min_precedence: int, depth: int) -> str:
        if depth > MAX_EXPRESSION_DEPTH:
            raise ValueError(f"it nests more than {MAX_EXPRESSION_DEPTH} levels deep")
        left = self._evaluate_operand(depth)
        while PRECEDENCE.get(symbol := self.elements[-1][0], 0) > min_precedence:
            self.elements.pop()
            left = self._apply_operator(symbol, left, self._evaluate_operators(PRECEDENCE[symbol], depth + 1))
        return left

    def _evaluate_operand(self, depth: int) -> str:
        symbol, text = self.elements[-1]
        if symbol and symbol != "(" and symbol not in PREFIX_PRECEDENCE:
            return ""
        self.elements.pop()
        if not symbol:
            return unmask_text(text).strip()
        operand = self._evaluate_operators(PREFIX_PRECEDENCE.get(symbol, 0), depth + 1)
        if symbol == "(":
            if self.elements.pop()[0] != ")":
                raise ValueError("a parenthesis is not closed")
            return operand
        number = self._parse_number(operand)
        return str(int(not number) if symbol == "not" else -number if symbol == "-" else number)

    def _apply_operator(self, symbol: str, left: str, right: str) -> str:
        if symbol == "in":
            return str(int(left in re.split(r"[\s,]+", right)))
        if symbol in COMPARISONS:
            is_numeric = self.number_pattern.fullmatch(left) and self.number_pattern.fullmatch(right)
            operands = map(self._parse_number, (left, right)) if is_numeric else (left, right)
            return str(int(COMPARISONS[symbol](*operands)))
        first, second = self._parse_number(left), self._parse_number(right)
        if symbol in ("and", "or"):
            return str(int(bool(first and second if symbol == "and" else first or second)))
        if symbol == "**" and abs(second) > MAX_EXPONENT:
            raise ValueError(f"the exponent {second} is too large")
        functions: dict[str, Callable[[Any, Any], Any]]
        functions = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "**": math.pow}
        result = functions[symbol](first, second)
        return str(int(result) if self.number_pattern is INTEGER else result)


def _evaluate_float(expression: str, conversion: str = "") -> str:
    value = _MacroExpression(expression, FLOAT).evaluate()
    conversions: dict[str, Callable[[float], float]]
    conversions = {"boolean": bool, "ceil": math.ceil, "floor": math.floor, "integer": int, "int": int}
    if not conversion:
        return _format_number(value)
    if conversion.casefold() not in conversions:
        raise ValueError(f"'{conversion}' is not a conversion type")
    return _format_number(conversions[conversion.casefold()](round(value, 12)))


def _split_words(text: str, delimiters: str) -> list[str]:
    return re.findall(f"[^{re.escape(unmask_text(delimiters) or DEFAULT_DELIMITERS)}]+", unmask_text(text))


def _scan_word(text: str, index: str, delimiters: str = "") -> str:
    words, position = _split_words(text, delimiters), evaluate_integer(index)
    return words[position - (position > 0)] if 0 < abs(position) <= len(words) else ""


def _extract_substring(text: str, start: str, length: str = "") -> str:
    if (position := evaluate_integer(start)) < 1 or (length and evaluate_integer(length) < 0):
        raise ValueError("its position or length is out of range")
    return text[position - 1 :][: evaluate_integer(length) if length else None]


def _wrap_text_function(function: Callable[..., object]) -> Callable[..., str]:
    return lambda *arguments: str(function(*map(unmask_text, arguments)))


def _wrap_numeric_function(function: Callable[..., float]) -> Callable[..., str]:
    return lambda *arguments: _format_number(function(*(float(_evaluate_float(text)) for text in arguments)))


_TEXT_FUNCTIONS: dict[str, Callable[..., object]] = {
    "upcase": str.upper,
    "lowcase": str.lower,
    "trim": lambda text: text.rstrip(),
    "left": lambda text: text.lstrip(),
    "length": len,
    "index": lambda text, part: text.find(part) + 1 if part else 0,
}
_COMMON_FUNCTIONS: dict[str, Callable[..., str]] = {
    **{name: _wrap_text_function(function) for name, function in _TEXT_FUNCTIONS.items()},
    "scan": _scan_word,
    "substr": _extract_substring,
}
_NUMERIC_FUNCTIONS: dict[str, Callable[..., float]] = {
    **{name: getattr(math, name) for name in ("sqrt", "log", "exp")},
    "abs": abs,
    "min": min,
    "max": max,
    "mod": math.fmod,
    "int": lambda value: int(round(value, 12)),
    "floor": lambda value: math.floor(round(value, 12)),
    "ceil": lambda value: math.ceil(round(value, 12)),
    "sum": lambda *values: sum(values),
}
# The DATA step functions that %SYSFUNC can call.
SYSTEM_FUNCTIONS: dict[str, Callable[..., str]] = {
    **_COMMON_FUNCTIONS,
    **{name: _wrap_numeric_function(function) for name, function in _NUMERIC_FUNCTIONS.items()},
    "length": _wrap_text_function(lambda text: len(text.rstrip()) or 1),
    "countw": lambda text, delimiters="": str(len(_split_words(text, delimiters))),
    "strip": _wrap_text_function(lambda text: text.strip()),
    "compbl": _wrap_text_function(lambda text: " ".join(text.split())),
    "compress": _wrap_text_function(lambda text, removed=" ": text.translate(dict.fromkeys(map(ord, removed)))),
    "tranwrd": _wrap_text_function(lambda text, old, new: text.replace(old or " ", new or " ")),
    "cats": _wrap_text_function(lambda *parts: "".join(map(str.strip, parts))),
    "catx": _wrap_text_function(lambda separator, *parts: separator.join(filter(None, map(str.strip, parts)))),
    "quote": _wrap_text_function(lambda text: '"' + text.replace('"', '""') + '"'),
}
# Each has a variant whose name starts with Q, and whose result is quoted.
TEXT_FUNCTIONS: dict[str, Callable[..., str]] = {
    **_COMMON_FUNCTIONS,
    "cmpres": SYSTEM_FUNCTIONS["compbl"],
    "eval": lambda expression: str(evaluate_integer(expression)),
    "sysevalf": _evaluate_float,
}
MACRO_FUNCTIONS = frozenset(
    {prefix + name for name in (*TEXT_FUNCTIONS, "sysfunc") for prefix in ("", "q")}
    | QUOTING_FUNCTIONS
    | {"superq", "symexist", "sysget"}
)
