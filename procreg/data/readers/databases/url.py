"""Parse the URL of a database server, and keep its secrets out of messages."""

import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from urllib.parse import quote, quote_plus, unquote

import sqlalchemy

from procreg.errors import JobError, SourceLocation

SECRET_OPTION = re.compile(r"(?:pass|pwd|secret|token|key)\w*=([^&;]+)", re.IGNORECASE)
URL_WITH_OPTIONS = re.compile(r"([^:]*://(?:.*?@)??[^:@/?]*(?::\d+)?(?:/[^?@]*?)?)([?&;]\w+=.*)")
URL_EXAMPLES = "such as sqlite:///lab.db or postgresql://user:password@host/database"
MYSQL_BACKENDS = ("mysql", "mariadb")


@dataclass(frozen=True)
class ServerUrl:
    """`display_name` has no password and no options. `secrets` holds each secret in every encoding of it."""

    url: sqlalchemy.URL = field(repr=False)
    display_name: str
    secrets: frozenset[str] = field(repr=False)


def parse_server_url(text: str, location: SourceLocation) -> ServerUrl:
    """Parse `text`, or raise a JobError that does not quote it."""
    try:
        url = sqlalchemy.make_url(_escape_at_signs(text.strip()))
        url = url.set(drivername=_resolve_driver(url.drivername))
        url.get_dialect()
    except sqlalchemy.exc.ArgumentError, ValueError:
        raise JobError(location, f"`url` is not the URL of a known database, {URL_EXAMPLES}.") from None
    option_secrets = [unquote(secret) for form in (text, unquote(text)) for secret in SECRET_OPTION.findall(form)]
    secrets = frozenset(
        encode(secret) for secret in [url.password, *option_secrets] if secret for encode in (quote, quote_plus, str)
    )
    address = sqlalchemy.URL.create(url.drivername, url.username, None, url.host, url.port, url.database)
    display_name = re.split(r"[&; ]\w+=", unquote(str(address)))[0]  # options may lack their question mark
    return ServerUrl(url, display_name, secrets)


def _resolve_driver(driver_name: str) -> str:
    """Default to PyMySQL, which the `sql` extra installs, unless SQLAlchemy's default driver is installed."""
    if driver_name in MYSQL_BACKENDS and not find_spec("MySQLdb"):
        return f"{driver_name}+pymysql"
    return "postgresql" if driver_name == "postgres" else driver_name


def _escape_at_signs(url: str) -> str:
    """Escape each @ but the one before the host. Otherwise the end of a password would be shown as the host."""
    address, options = match.groups() if (match := URL_WITH_OPTIONS.fullmatch(url)) else (url, "")
    return address.replace("@", "%40", max(address.count("@") - 1, 0)) + options.replace("@", "%40")
