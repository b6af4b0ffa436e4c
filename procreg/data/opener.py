"""Open any form of the `data` key, including those that are built on other sources."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from procreg.data.readers import open_source
from procreg.data.readers.base import Reader
from procreg.data.summary import build_summary_frame
from procreg.job.sources import DataSpec, FrameData, QueryData, SummaryData
from procreg.log import Log
lazy from procreg.data.query import QueryContext, QueryReader


@contextmanager
def open_data(
    spec: DataSpec, required_columns: Collection[str], labels: Collection[str], log: Log, scratch_directory: Path | None
) -> Iterator[Reader]:
    """Open `spec` for a job that names `required_columns`, and that needs the text of `labels` from a query."""
    if isinstance(spec, QueryData):
        open_table = partial(open_data, log=log, scratch_directory=scratch_directory)
        with ExitStack() as exit_stack:
            context = QueryContext(required_columns, labels, open_table, scratch_directory, exit_stack)
            yield QueryReader(spec, context, log)
        return
    if isinstance(spec, SummaryData):
        spec = FrameData(spec.location, build_summary_frame(spec.summary), "the summary")
    with open_source(spec, required_columns, log) as source:
        assert isinstance(source, Reader)
        yield source


def get_table_sources(source: Reader) -> dict[str, str]:
    """Return the name of the source of each table, if `source` is a query."""
    table_readers: dict[str, Reader] = getattr(source, "table_readers", {})  # isinstance would import the query modules
    return {name: reader.name for name, reader in table_readers.items()}
