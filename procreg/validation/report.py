"""The result tables and the listing of a qualification."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from procreg.archive.environment import get_platform_name
from procreg.document.formatted import ColumnHeader, FormattedTable, Listing, Page, PageBlock, Paragraph, ParagraphStyle
from procreg.validation.installation import PackageResult
from procreg.validation.operation import DATA_FILE, RELATIVE_TOLERANCE, StatisticResult
from procreg.version import VERSION

TITLE = "Installation and Operational Qualification"
PASS, FAIL, NOT_RECORDED = "PASS", "FAIL", "NOT RECORDED"
INSTALLED_FILES = "Installed packages"
MAX_LISTED_FILES = 3

# The printed columns of each table, with their headers.
HEADERS_BY_TABLE = frozendict(
    Checks={"Check": "Check", "Items": "Items", "Failures": "Failures", "Result": "Result"},
    Packages={"Package": "Package", "Version": "Version", "Files": "Files Checked", "Result": "Result"},
    Statistics={
        "Job": "Job",
        "Statistic": "Statistic",
        "Values": "Values",
        "Expected": "Exact",
        "Actual": "Computed",
        "RelativeError": "Relative Error",
        "Result": "Result",
    },
)
FORMAT_BY_COLUMN: Mapping[str, Callable[[Any], str]] = frozendict(
    Expected="{:.12g}".format, Actual="{:.12g}".format, RelativeError="{:.1e}".format
)


def build_frames(packages: Sequence[PackageResult], statistics: Sequence[StatisticResult]) -> dict[str, pl.DataFrame]:
    """Return the tables Checks, Packages and Statistics."""
    package_rows = pl.DataFrame(map(_describe_package, packages), infer_schema_length=None)
    statistic_rows = pl.DataFrame(map(_describe_statistic, statistics), infer_schema_length=None)
    results = pl.concat(
        [
            package_rows.select(Check=pl.lit(INSTALLED_FILES), Result="Result"),
            statistic_rows.select(Check="Family", Result="Result"),
        ]
    )
    has_failed = pl.col("Result") == FAIL
    checks = results.group_by("Check", maintain_order=True).agg(
        Items=pl.len(),
        Failures=has_failed.sum(),
        Result=pl.when(has_failed.any()).then(pl.lit(FAIL)).otherwise(pl.lit(PASS)),
    )
    return {"Checks": checks, "Packages": package_rows, "Statistics": statistic_rows}


def list_failures(frames: Mapping[str, pl.DataFrame]) -> list[str]:
    """Return a sentence for each package and statistic that failed."""
    failed_packages, failed_statistics = (frames[name].filter(Result=FAIL) for name in ("Packages", "Statistics"))
    return [f"{row['Package']}: {row['Finding']}." for row in failed_packages.iter_rows(named=True)] + [
        f"{row['Statistic']} in {row['Job']}: {row['Finding']}." for row in failed_statistics.iter_rows(named=True)
    ]


def list_warnings(frames: Mapping[str, pl.DataFrame]) -> list[str]:
    """Return a sentence for each package whose code could not be checked."""
    return [
        f"The installer recorded no hashes of the code of {name}, so it is not checked. Install {name} from a wheel."
        for name in frames["Packages"].filter(Result=NOT_RECORDED)["Package"]
    ]


def build_listing(name: str, frames: Mapping[str, pl.DataFrame]) -> Listing:
    """Return the report: a summary, the packages, and the statistics by family."""
    failures = list_failures(frames)
    subject = f"procreg {VERSION} with Python {sys.version.split()[0]} on {get_platform_name()}"
    verdict = (
        Paragraph(f"{FAIL}: {subject} fails the checks below.", ParagraphStyle.FAIL)
        if failures
        else Paragraph(f"{PASS}: {subject} passes the checks below.", ParagraphStyle.PASS)
    )
    summary: list[PageBlock] = [
        verdict,
        _format_table("Checks", "Summary", frames["Checks"]),
        *(Paragraph(text, ParagraphStyle.WARNING) for text in [*failures, *list_warnings(frames)]),
    ]
    installation: list[PageBlock] = [
        Paragraph("Each version is compared with the requirements on it, and each file with its installer's hash."),
        _format_table("Packages", INSTALLED_FILES, frames["Packages"]),
    ]
    operation: list[PageBlock] = [
        Paragraph(
            f"Each job under inputs/ was run on the simulated data in inputs/{DATA_FILE}. Every value must agree with "
            f"exact arithmetic to a relative error of {RELATIVE_TOLERANCE:g}. A row shows the value that differs most."
        ),
        *(
            _format_table("Statistics", str(family), rows)
            for (family,), rows in frames["Statistics"].group_by("Family", maintain_order=True)
        ),
    ]
    sections = {"Result": summary, "Installation Qualification": installation, "Operational Qualification": operation}
    return Listing(
        name, (TITLE,), (), [Page((heading,), "", (heading,), blocks) for heading, blocks in sections.items()]
    )


def _describe_package(package: PackageResult) -> dict[str, Any]:
    omitted_count = len(package.failures) - MAX_LISTED_FILES
    findings = package.failures[:MAX_LISTED_FILES] + ([f"and {omitted_count} more"] if omitted_count > 0 else [])
    return {
        "Package": package.name,
        "Version": package.version,
        "Files": package.checked_file_count,
        "Result": FAIL if package.failures else PASS if package.is_recorded else NOT_RECORDED,
        "Finding": "; ".join(findings),
    }


def _describe_statistic(result: StatisticResult) -> dict[str, Any]:
    return {
        "Family": result.family,
        "Job": result.job_file,
        "Statistic": result.statistic,
        "Values": result.value_count,
        "Expected": result.expected,
        "Actual": result.actual,
        "RelativeError": result.relative_error,
        "Result": PASS if result.passed else FAIL,
        "Finding": "" if result.passed else result.error or f"expected {result.expected}, computed {result.actual}",
    }


def _format_table(name: str, title: str, frame: pl.DataFrame) -> FormattedTable:
    header_by_column = HEADERS_BY_TABLE[name]
    headers = tuple(
        ColumnHeader(text, is_numeric=frame[column].dtype.is_numeric(), is_stub=index == 0)
        for index, (column, text) in enumerate(header_by_column.items())
    )
    rows = [
        ["" if row[column] is None else FORMAT_BY_COLUMN.get(column, str)(row[column]) for column in header_by_column]
        for row in frame.iter_rows(named=True)
    ]
    return FormattedTable(name, title, (title,), headers, rows, frozenset((frame["Result"] == FAIL).arg_true()))
