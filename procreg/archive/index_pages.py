"""The contents of the index: each run's row, each job's section and trends, and the pages."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from procreg.archive import index_html, key_figures, layout
from procreg.archive.index_html import TREND_HEIGHT, TREND_WIDTH, Html, Link, Trend, build_html, join_html
from procreg.archive.manifest import COMPLETE, FAILED, Manifest, read_manifest
from procreg.errors import JobError
from procreg.log import format_count

DAMAGED = "damaged"
# Each column of key figures, with the keys that can fill it. Two values are shown as a range.
FIGURE_COLUMNS = frozendict(
    {
        "Rows read": (key_figures.ROWS_READ,),
        "Rows used": (key_figures.ROWS_USED,),
        "Fits": (key_figures.FIT_COUNT,),
        "R-square": (key_figures.R_SQUARE, key_figures.MIN_R_SQUARE, key_figures.MAX_R_SQUARE),
        "Root MSE": (key_figures.ROOT_MSE,),
    }
)
TREND_RUN_COUNT = 30


class RunRow(NamedTuple):
    """One run in the index. It is cached as a JSON array."""

    name: str
    started: str
    status: str
    title: str | None
    trend_values: list[float | None]  # one for each of FIGURE_COLUMNS
    html: str


class JobSection(NamedTuple):
    """One job in the index. It is cached as a JSON array."""

    name: str
    title: str | None
    needs_attention: bool
    newest_complete_run: str | None
    html: str


def render_run_row(run_directory: Path) -> RunRow:
    """Read the manifest of `run_directory`, and render its row."""
    url = quote(os.fsencode(f"{run_directory.parent.name}/{run_directory.name}"))
    try:
        manifest = read_manifest(run_directory)
    except JobError as error:
        started = layout.format_start_time(run_directory.name)
        message = index_html.format_message(f"{layout.MANIFEST}: {error.reason}")
        html = index_html.format_run_row(started, DAMAGED, message, [("Files", f"{url}/")])
        return RunRow(run_directory.name, started, DAMAGED, None, [], html)
    columns = [_select_figures(manifest, keys) for keys in FIGURE_COLUMNS.values()]
    if manifest.is_complete:
        content = index_html.format_cells(" – ".join(map(_format_figure, values)) for values in columns)
    else:
        content = index_html.format_message(str(manifest.error))
    links, note = _list_links(manifest, url), _format_note(manifest)
    html = index_html.format_run_row(manifest.started, manifest.status, content, links, note)
    trend_values = [values[0] if values else None for values in columns]
    return RunRow(run_directory.name, manifest.started, manifest.status, manifest.title, trend_values, html)


def render_job_section(name: str, rows: Sequence[RunRow], max_rows: int, page_url: str) -> JobSection:
    """Render the first `max_rows` of `rows`, which are ordered newest first, and the trends of the key figures."""
    complete_rows = [row for row in rows if row.status not in (FAILED, DAMAGED)]
    html = rows[0].html
    if len(rows) > 1:
        trend_rows = complete_rows[:TREND_RUN_COUNT][::-1]
        trends = [
            _build_trend(label, [row.trend_values[index] for row in trend_rows])
            for index, label in enumerate(FIGURE_COLUMNS)
        ]
        link = (f"All {len(rows)} runs", page_url) if len(rows) > max_rows else None
        html += index_html.format_earlier_runs(len(rows) - 1, trends, _join_rows(rows[1:max_rows]), link)
    newest_complete_run = complete_rows[0].name if complete_rows else None
    return JobSection(name, _get_title(rows), rows[0].status != COMPLETE, newest_complete_run, html)


def render_job_page(name: str, rows: Sequence[RunRow], index_directory_url: str) -> str:
    """Render the page that lists every run of one job. `index_directory_url` leads from it to the output directory."""
    header = index_html.format_header_row(FIGURE_COLUMNS)
    section = index_html.format_section(name, [_get_title(rows)], _join_rows(rows))
    body = build_html(t'<p>{len(rows)} runs. <a href="{layout.INDEX}">All jobs</a></p>\n{header}{section}')
    return index_html.format_page(f"Runs of {name}", body, index_directory_url)


def render_index_page(sections: Sequence[JobSection], confirmations: Mapping[str, str]) -> str:
    """Render index.html, with the jobs that need attention first. `confirmations` holds timestamps by job name."""
    alert = ""
    if attention_count := sum(section.needs_attention for section in sections):
        alert = build_html(t" <strong>{attention_count} need{'s' if attention_count == 1 else ''} attention.</strong>")
    fragments = [
        build_html(t"<p>{format_count(len(sections), 'job')}, each with its newest run.{alert}</p>\n"),
        index_html.format_header_row(FIGURE_COLUMNS),
    ]
    for section in sorted(sections, key=lambda section: (not section.needs_attention, section.name.casefold())):
        timestamp = confirmations.get(section.name)
        captions = [section.title, timestamp and f"Last confirmed {timestamp[:10]} {timestamp[11:16]}"]
        fragments.append(index_html.format_section(section.name, captions, Html(section.html)))
    return index_html.format_page("procreg runs", join_html(fragments))


@cache
def hash_renderer() -> str:
    """Return a hash of the code that renders rows and pages, so that no cache outlives a change to it."""
    sources = [Path(file).read_bytes() for file in (__file__, index_html.__file__)]
    return hashlib.sha256(b"".join([*sources, index_html.read_page_template().encode()])).hexdigest()


def _join_rows(rows: Sequence[RunRow]) -> Html:
    return join_html(row.html for row in rows)


def _get_title(rows: Sequence[RunRow]) -> str | None:
    """Return the title of the newest run. A failed run may lack one only because its job did not load."""
    return next((row.title for row in rows if row.title or row.status not in (FAILED, DAMAGED)), None)


def _select_figures(manifest: Manifest, keys: Sequence[str]) -> list[float]:
    figures = manifest.key_figures
    if key_figures.R_SQUARE in figures or key_figures.ROOT_MSE in figures:
        figures = {key_figures.FIT_COUNT: 1} | figures
    return [figures[key] for key in keys if key in figures]


def _format_figure(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:#.5g}".rstrip(".")


def _format_note(manifest: Manifest) -> str:
    notes = [format_count(manifest.warnings, "warning")] if manifest.warnings else []
    if manifest.failed_checks:
        notes.append(f"Failed: {', '.join(manifest.failed_checks)}")
    return ". ".join(notes)


def _list_links(manifest: Manifest, run_url: str) -> list[Link]:
    paths = [(file_name.rpartition(".")[2].upper(), quote(file_name)) for file_name in manifest.reports]
    if manifest.figure_count:
        paths.append(("Figures", f"{layout.FIGURES}/"))
    return [(label, f"{run_url}/{path}") for label, path in [*paths, ("Log", layout.LOG), ("Files", "")]]


def _build_trend(label: str, values: Sequence[float | None]) -> Trend | None:
    """Scale `values`, oldest first, to a sparkline. They are rounded as displayed, so rounding noise stays flat."""
    series = {
        index: value if isinstance(value, int) else float(_format_figure(value))
        for index, value in enumerate(values)
        if value is not None
    }
    if len(series) < 2:
        return None
    minimum, maximum = min(series.values()), max(series.values())
    points = []
    for index, value in series.items():
        relative_height = (value - minimum) / (maximum - minimum) if maximum > minimum else 0.5
        points.append((round(TREND_WIDTH * index / (len(values) - 1)), round(TREND_HEIGHT * (1 - relative_height))))
    value_range = f"{_format_figure(minimum)} to {_format_figure(maximum)}"
    return Trend(points, f"{label}: {value_range} in the last {len(values)} complete runs")
