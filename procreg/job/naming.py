"""The name of a job, which is also the name of the directory of its runs."""

import ntpath
import re
from collections.abc import Mapping
from pathlib import Path

from procreg import limits
from procreg.errors import JobError, SourceLocation
from procreg.job.overrides import JobParameters
from procreg.job.validators import TEXT, JobContext
from procreg.job.yaml_loader import YamlNode

UNSAFE_CHARACTER_PATTERN = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*]|^[. ]|[. ]$')
RESERVED_NAMES = ("index.html",)


def resolve_job_name(
    keys: Mapping[str, YamlNode], file_stem: str, parameters: JobParameters, location: SourceLocation
) -> str:
    """Return the escaped `name` among `keys`, or else the default name. A dict job has no `file_stem` or default."""
    if "name" in keys and (name := TEXT.read(keys["name"], JobContext(parameters.public_values, Path()))):
        return _build_directory_name(name, keys["name"].location)
    return _build_directory_name(_build_default_name(file_stem, parameters), location)


def escape_job_name(name: str) -> str:
    """Percent-encode what a directory name cannot contain. Unlike a replacement, this keeps names distinct."""
    escaped_name = UNSAFE_CHARACTER_PATTERN.sub(lambda match: _encode_character(match[0]), name)
    if ntpath.isreserved(escaped_name):  # a Windows device, such as aux or com1.txt
        return _encode_character(escaped_name[0]) + escaped_name[1:]
    return escaped_name


def _encode_character(character: str) -> str:
    return f"%{ord(character):02X}"


def _build_default_name(file_stem: str, parameters: JobParameters) -> str:
    """Join `file_stem` and the overriding values, in the order of their names and without passwords."""
    secrets = parameters.secrets
    values = [
        secrets.get(name, value) for name, value in sorted(parameters.overridden.items()) if secrets.get(name) != ""
    ]
    return "-".join([file_stem, *values]) if file_stem else ""


def _build_directory_name(name: str, location: SourceLocation) -> str:
    escaped_name = escape_job_name(name)
    if len(escaped_name.encode(errors="replace")) > limits.MAX_NAME_BYTES or escaped_name.casefold() in RESERVED_NAMES:
        hint = f"Set another `name`, of up to {limits.MAX_NAME_BYTES} bytes."
        raise JobError(location, f"'{name[:50]}' cannot be the name of a directory. {hint}")
    return escaped_name
