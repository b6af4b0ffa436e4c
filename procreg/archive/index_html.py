"""The markup of the index. Every run updates it, and compiling a Jinja template would take longer than the rest."""

from collections.abc import Iterable, Sequence
from functools import cache
from html import escape
from importlib.resources import files
from string import Template as PageTemplate
from string.templatelib import Interpolation, Template
from typing import NamedTuple

from procreg.archive import layout
from procreg.archive.manifest import COMPLETE

TREND_WIDTH, TREND_HEIGHT = 70, 14  # pixels
MAX_MESSAGE_LENGTH = 400
MAX_TITLE_LENGTH = 150

type Link = tuple[str, str]  # the label, and the URL


class Html(str):
    """Markup, which `build_html` inserts without escaping."""

    __slots__ = ()


class Trend(NamedTuple):
    """A sparkline."""

    points: list[tuple[int, int]]  # in pixels, oldest first
    description: str


def build_html(template: Template) -> Html:
    """Return the markup of a t-string, with every interpolated value escaped unless it is `Html`."""
    return join_html(_escape_value(item.value) if isinstance(item, Interpolation) else item for item in template)


def join_html(fragments: Iterable[str]) -> Html:
    """Concatenate `fragments`, which are markup already."""
    return Html("".join(fragments))


@cache
def read_page_template() -> str:
    """Return templates/index.html: the head and the style of each page."""
    return (files("procreg.templates") / layout.INDEX).read_text("utf-8")


def format_page(title: str, body: Html, base_url: str = "") -> str:
    """Return a complete page. Its links are relative to `base_url`."""
    base = build_html(t'<base href="{base_url}">') if base_url else ""
    return PageTemplate(read_page_template()).substitute(title=escape(title), base=base, body=body)


def format_header_row(figure_labels: Iterable[str]) -> Html:
    """Return the column headers."""
    cells = build_html(t"<div>Started (UTC)</div><div>Status</div>{format_cells(figure_labels)}")
    return build_html(t'<div class="columns"><div>Job</div><div class="run">{cells}</div></div>\n')


def format_section(name: str, captions: Iterable[str | None], rows: Html) -> Html:
    """Return a job's name and `captions` beside its `rows`."""
    paragraphs = join_html(build_html(t"<p>{_truncate(text, MAX_TITLE_LENGTH)}</p>") for text in captions if text)
    return build_html(t"<section><header><h2>{name}</h2>{paragraphs}</header><div>\n{rows}</div></section>\n")


def format_run_row(started: str, status: str, content: Html, links: Sequence[Link], note: str = "") -> Html:
    """Return a run's row. `content` comes from `format_cells` or `format_message`."""
    css_class = "run" if status == COMPLETE else "run bad"
    anchors = join_html(build_html(t'<a href="{url}">{label}</a> ') for label, url in links)
    emphasis = build_html(t"<em>{_truncate(note, MAX_MESSAGE_LENGTH)}</em>") if note else ""
    identity = build_html(t"<time>{started[:10]} {started[11:19]}</time><b>{status}</b>")
    return build_html(t'<div class="{css_class}">{identity}{content}{emphasis}<nav>{anchors}</nav></div>\n')


def format_cells(values: Iterable[str]) -> Html:
    """Return one cell for each column of key figures."""
    return join_html(build_html(t"<span>{value}</span>") for value in values)


def format_message(message: str) -> Html:
    """Return a message across the columns of key figures."""
    return build_html(t"<p>{_truncate(message, MAX_MESSAGE_LENGTH)}</p>")


def format_earlier_runs(count: int, trends: Sequence[Trend | None], rows: Html, link: Link | None) -> Html:
    """Return a disclosure that shows `trends`, and opens to `rows` and `link`."""
    sparklines = format_cells(_format_trend(trend) if trend else "" for trend in trends)
    link_row = build_html(t'<div class="run"><a href="{link[1]}">{link[0]}</a></div>') if link else ""
    summary = build_html(t'<summary class="run"><i>{count} earlier</i>{sparklines}</summary>')
    return build_html(t"<details>{summary}\n{rows}{link_row}</details>\n")


def _format_trend(trend: Trend) -> Html:
    points = " ".join(f"{x},{y}" for x, y in trend.points)
    last_x, last_y = trend.points[-1]
    return build_html(
        t'<svg width="{TREND_WIDTH}" height="{TREND_HEIGHT}" role="img"><title>{trend.description}</title>'
        t'<polyline points="{points}"/><circle cx="{last_x}" cy="{last_y}" r="2"/></svg>'
    )


def _escape_value(value: object) -> str:
    return value if isinstance(value, Html) else escape(str(value))


def _truncate(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[:max_length]}..."
