"""`${name}` references. They are substituted after parsing, so a value cannot change the structure of a job."""

import math
import os
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from pathlib import PurePath

from procreg.errors import JobError, SourceLocation, suggest_choice

type Params = Mapping[str, str]  # keyed by casefolded name

PARAMETER_REFERENCE = re.compile(r"\$\$\{|\$\{([^{}]*)\}")  # group 1 is None for the escape `$${`
ENVIRONMENT_PREFIX = "env:"
NUMBER_PATTERN = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)  # not 007
INTEGER_PATTERN = re.compile(r"[+-]?\d+")
DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d")
GLOB_CHARACTER_PATTERN = re.compile(r"[*?[]")


class TextParameter(str):
    """A parameter value that was quoted, and so is text in a query even if it looks like a number."""


class ExpandedText(str):
    """A path or URL that contains the values of environment variables."""

    masked: str  # the same text with its ${env:NAME} references
    references: dict[str, str]  # the reference for each value


def normalize_unicode(text: str) -> str:
    """Return `text` in NFC, as the readers return data. macOS may save é as two code points."""
    return unicodedata.normalize("NFC", text)


def get_parameter(name: str, params: Params, location: SourceLocation) -> str:
    """Return the value of the parameter `name` in NFC. Raise JobError at `location` if it is undefined."""
    return normalize_unicode(_get_raw_parameter(name, params, location))


def get_typed_parameter(name: str, params: Params, location: SourceLocation) -> str | int | float | bool | date:
    """Return the parameter `name` with its YAML type, for binding in a query. A leading zero, as in 007, means text."""
    text = str(get_parameter(name, params, location))
    if isinstance(_get_raw_parameter(name, params, location), TextParameter):
        return text
    if text.casefold() in ("true", "false"):
        return text.casefold() == "true"
    if NUMBER_PATTERN.fullmatch(text) and math.isfinite(float(text)):
        if not INTEGER_PATTERN.fullmatch(text):
            return float(text)
        return int(text) if abs(int(text)) < 2**63 else text  # as a float it would match its neighbors
    if DATE_PATTERN.fullmatch(text):
        with suppress(ValueError):
            return date.fromisoformat(text)
    return text


def substitute_parameters(text: str, params: Params, location: SourceLocation) -> str:
    """Replace each `${name}` in `text` by its value."""

    def expand_reference(match: re.Match[str]) -> str:
        return "${" if match[1] is None else get_parameter(match[1], params, location)

    return PARAMETER_REFERENCE.sub(expand_reference, text)


def substitute_with_environment(text: str, params: Params, location: SourceLocation) -> str:
    """Replace each `${name}` and `${env:NAME}` in a path or URL. Values are not normalized, as file names are not."""
    references = {}

    def expand_parameter(match: re.Match[str]) -> str:
        if match[1] is None:
            return "${"
        return match[0] if match[1].startswith(ENVIRONMENT_PREFIX) else _get_raw_parameter(match[1], params, location)

    def expand_reference(match: re.Match[str]) -> str:
        if not (match[1] or "").startswith(ENVIRONMENT_PREFIX):
            return expand_parameter(match)
        variable = match[1].removeprefix(ENVIRONMENT_PREFIX).strip()
        if variable not in os.environ:
            raise JobError(location, f"the environment variable {variable} is not set. Set it before the run.")
        references[os.environ[variable]] = match[0]
        return os.environ[variable]

    expanded = ExpandedText(PARAMETER_REFERENCE.sub(expand_reference, text))
    expanded.masked, expanded.references = PARAMETER_REFERENCE.sub(expand_parameter, text), references
    return expanded if references else str(expanded)


def mask_environment(path: str, file_name: str | None = None) -> str:
    """Return `path` for display, with ${env:NAME} in place of each value that came from the environment.

    With `file_name`, a file that `path` matches as a glob or contains as a directory, return that name so masked.
    """
    if not isinstance(path, ExpandedText):
        return path if file_name is None else file_name
    if file_name is None or PurePath(file_name) == PurePath(path):
        return path.masked
    references = {}
    for value, reference in path.references.items():
        fixed_prefix = GLOB_CHARACTER_PATTERN.split(value)[0]
        for variant in (value, fixed_prefix):
            references[PurePath(variant).as_posix()] = reference  # `file_name` may be normalized
    values = sorted(references.keys() - {".", "/"}, key=len, reverse=True)
    if not values:
        return file_name
    pattern = "|".join(map(re.escape, values))
    return re.sub(pattern, lambda match: references[match[0]], PurePath(file_name).as_posix())


def escape_parameters(text: str) -> str:
    """Return the text that `substitute_parameters` turns into `text`."""
    return text.replace("${", "$${")


def _get_raw_parameter(name: str, params: Params, location: SourceLocation) -> str:
    name = name.strip()
    if name.startswith(ENVIRONMENT_PREFIX):
        raise JobError(location, "${env:...} is allowed only in a path or a url, so that no secret reaches a report.")
    if name.casefold() not in params:
        hint = suggest_choice(name, params) if params else f"Add it under `params`, or pass --set {name}=VALUE."
        raise JobError(location, f"there is no parameter '{name}'. {hint}")
    return params[name.casefold()]
