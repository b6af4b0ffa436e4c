"""Database servers, through SQLAlchemy: PostgreSQL, MariaDB and MySQL, and a default for all others."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, override

import sqlalchemy
lazy from psycopg.sql import Literal

from procreg.data.readers.databases.connection import Connection, QueryResult
from procreg.data.readers.databases.mysql_floats import MAX_ROW_LIMIT, remove_row_limit, widen_float_columns
from procreg.data.readers.databases.url import MYSQL_BACKENDS, ServerUrl, parse_server_url
from procreg.data.readers.sql import SqlSyntax, SqlToken, render_query
from procreg.errors import JobError, SourceLocation
from procreg.job.sources import DatabaseData

CONNECT_TIMEOUT_SECONDS = 30
MYSQL_FLOAT_TYPE = 4  # the protocol's code for FLOAT
MYSQL_TRUNCATION_WARNINGS = frozenset({1260, 1931})  # group_concat_max_len; max_recursive_iterations and other limits


class ServerConnection(Connection):
    """Streams the result in a transaction that is rolled back."""

    def __init__(self, url: ServerUrl, location: SourceLocation, exit_stack: ExitStack) -> None:
        self.name, self.secrets = url.display_name, url.secrets
        self._url = url.url
        self._location = location
        self._exit_stack = exit_stack

    def connect(self) -> None:
        self._connection = sqlalchemy.create_engine(self._url, poolclass=sqlalchemy.NullPool).connect()
        self._exit_stack.callback(_close_quietly, self._connection)

    def execute(self, tokens: Sequence[SqlToken], parameters: Mapping[str, object]) -> QueryResult:
        result = self._start_query(tokens, parameters)
        return QueryResult(list(result.keys()), result.fetchmany)

    def _start_query(
        self, tokens: Sequence[SqlToken], parameters: Mapping[str, object]
    ) -> sqlalchemy.CursorResult[Any]:
        query = render_query(tokens, lambda name: self._format_parameter(name, parameters[name]), _escape_colons)
        result = self._connection.execute(
            sqlalchemy.text(query), dict(parameters), execution_options={"stream_results": True}
        )
        self._exit_stack.callback(_close_quietly, result)
        return result

    def _format_parameter(self, name: str, value: object) -> str:
        return f":{name} "  # without the space, SQLAlchemy would not find the name in :since::date


class PostgresqlConnection(ServerConnection):
    """Runs the query in a read-only transaction."""

    syntax = SqlSyntax.POSTGRESQL

    @override
    def connect(self) -> None:
        if "psycopg" in self._url.get_driver_name() and "connect_timeout" not in self._url.query:
            self._url = self._url.update_query_dict({"connect_timeout": str(CONNECT_TIMEOUT_SECONDS)})
        super().connect()
        self._connection.execution_options(postgresql_readonly=True)

    @override
    def _format_parameter(self, name: str, value: object) -> str:
        """Let psycopg quote the value, as psycopg2 and PyMySQL do. The server cannot type the $1 of `$1 is null`."""
        if self._url.get_driver_name() != "psycopg":
            return super()._format_parameter(name, value)
        literal = Literal(value).as_string(self._connection.connection.driver_connection)
        return _escape_colons(f"({literal})")


class MysqlConnection(ServerConnection):
    """MariaDB and MySQL, in a read-only session whose time zone is UTC."""

    @override
    def connect(self) -> None:
        super().connect()
        self._connection.exec_driver_sql("set session transaction read only")
        self._connection.exec_driver_sql("set session time_zone = '+00:00', max_error_count = 65535")
        sql_mode = self._connection.exec_driver_sql("select @@sql_mode").scalar_one()
        self.syntax = SqlSyntax.MYSQL_WITHOUT_ESCAPES if "NO_BACKSLASH_ESCAPES" in sql_mode else SqlSyntax.MYSQL

    @override
    def execute(self, tokens: Sequence[SqlToken], parameters: Mapping[str, object]) -> QueryResult:
        if any(token.keyword == "into" for token in tokens):  # INTO OUTFILE writes even in a read-only transaction
            raise JobError(self._location, "the `query` may only read. Remove its INTO clause.")
        type_codes = self._read_type_codes(tokens, parameters)
        float_indices = {index for index, type_code in enumerate(type_codes) if type_code == MYSQL_FLOAT_TYPE}
        if float_indices:
            tokens = widen_float_columns(tokens, float_indices, len(type_codes))
        result = self._start_query(tokens, parameters)
        self._exit_stack.callback(self._abandon_lost_result, result.cursor)
        return QueryResult(list(result.keys()), result.fetchmany, float_indices)

    @override
    def find_truncation(self) -> str | None:
        for _, code, message in self._connection.exec_driver_sql("show warnings").all():
            if code in MYSQL_TRUNCATION_WARNINGS:
                return f"{message}. Raise that limit on the server, or in the `url`: ?init_command=set+NAME=VALUE"
        return None

    def _abandon_lost_result(self, cursor: Any) -> None:
        """PyMySQL drains a result when it closes it, and prints tracebacks if the connection is lost by then."""
        if self._connection.invalidated and self._url.get_driver_name() == "pymysql":
            with suppress(AttributeError):
                cursor._result.unbuffered_active = False

    def _read_type_codes(self, tokens: Sequence[SqlToken], parameters: Mapping[str, object]) -> list[object]:
        """Run the query with a limit of no rows. This also lifts any default limit that the server has."""
        self._connection.exec_driver_sql("set session sql_select_limit = 0")
        with self._start_query(remove_row_limit(tokens), parameters) as result:
            assert result.cursor is not None
            type_codes: list[object] = [column[1] for column in result.cursor.description or ()]
        self._connection.exec_driver_sql(f"set session sql_select_limit = {MAX_ROW_LIMIT}")
        return type_codes


CONNECTION_CLASSES: Mapping[str, type[ServerConnection]] = {
    "postgresql": PostgresqlConnection,
    **dict.fromkeys(MYSQL_BACKENDS, MysqlConnection),
}


def create_server_connection(spec: DatabaseData, exit_stack: ExitStack) -> Connection:
    """Return an unopened connection of the class for the backend in `spec.url`."""
    url = parse_server_url(spec.url, spec.location)
    return CONNECTION_CLASSES.get(url.url.get_backend_name(), ServerConnection)(url, spec.location, exit_stack)


def _escape_colons(text: str) -> str:
    return text.replace(":", "\\:")


def _close_quietly(handle: Any) -> None:
    """Closing rolls back. If it fails, the connection is lost, which also rolls back."""
    with suppress(Exception):
        handle.close()
