"""Find the parameters that put a password into a database URL. They must not reach a directory name or the archive."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from procreg.expressions.params import PARAMETER_REFERENCE, Params

PASSWORD_PREFIX_PATTERN = re.compile(r"://[^:/]*:|\$\{[^{}]*\}:(?!//)")
SECRET_OPTION_PATTERN = re.compile(r"(pass|pwd|secret|token|key|connect)\w*=[^&]*$", re.IGNORECASE)
CREDENTIALS_PATTERN = re.compile(r"(?<=://).*@|^(?!.*://).*@|[?;].*|^[^?;@]*=.*", re.DOTALL)


def find_secret_parameters(job_keys: Mapping[str, Any], params: Params) -> dict[str, str]:
    """Return the public part of each secret parameter: a URL without its credentials, or else ''."""
    public_parts: dict[str, str] = {}
    for url in _iter_urls(job_keys):
        for reference in PARAMETER_REFERENCE.finditer(url):
            name = (reference[1] or "").strip().casefold()
            if name not in params or public_parts.get(name) == "":
                continue
            value, prefix = params[name], url[: reference.start()]
            is_in_login = "@" in url[reference.end() :]
            is_password = is_in_login and (PASSWORD_PREFIX_PATTERN.search(prefix) or ":" in value)
            if is_password or SECRET_OPTION_PATTERN.search(prefix):
                public_parts[name] = ""
            elif CREDENTIALS_PATTERN.search(value):
                public_parts[name] = "" if is_in_login else CREDENTIALS_PATTERN.sub("", value)
    return public_parts


def _iter_urls(value: object, is_data: bool = False) -> Iterator[str]:
    """Yield the `url` of each database under `data` or `predict`, in any step, model or table."""
    if isinstance(value, list):
        for item in value:
            yield from _iter_urls(item, is_data)
    elif isinstance(value, Mapping):
        for raw_key, child in value.items():
            key = raw_key.strip().casefold()
            if is_data and key == "url" and isinstance(child, str):
                yield child
            else:
                yield from _iter_urls(child, is_data or key in ("data", "predict"))
