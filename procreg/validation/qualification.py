"""Run both qualifications, and publish the result as a run with its own report."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

from procreg.archive import layout
from procreg.archive.index import update_index, validate_output_directory
from procreg.archive.manifest import get_timestamp
from procreg.archive.staging import create_staging_directory
from procreg.archive.writer import RunSummary, publish_run_without_job
from procreg.errors import ExitStatus, JobError, SourceLocation, suggest_choice
from procreg.job.report import ReportSpec
from procreg.log import Log, format_count
from procreg.render.data_files import write_result_files
from procreg.render.writers import RunMetadata, validate_report_spec, write_reports
from procreg.results.tables import ResultTable
from procreg.runs.tasks import TaskOutcome
from procreg.validation.installation import check_installation
from procreg.validation.operation import check_statistics
from procreg.validation.report import FAIL, TITLE, build_frames, build_listing, list_failures, list_warnings
from procreg.version import VERSION

RUN_NAME = "procreg-validation"
ALLOWED_FORMATS = ("html", "pdf", "text", "docx")
DEFAULT_FORMATS = ("html", "pdf")
SIGNOFF_ROLES = ("Performed by", "Reviewed by")


def qualify_installation(
    output_directory: Path, formats: Sequence[str] | None, signing_key: Path | None
) -> TaskOutcome:
    """Publish a qualification run in `output_directory`. Its status is CHECK_FAILED if any check fails."""
    started, log = get_timestamp(), Log()
    validate_output_directory(output_directory)
    report_spec = _build_report_spec(formats or DEFAULT_FORMATS)
    validate_report_spec(report_spec)
    with create_staging_directory(output_directory) as staging:
        (staging.run_directory / layout.INPUTS).mkdir()
        frames = build_frames(check_installation(), check_statistics(staging.run_directory / layout.INPUTS))
        failed_checks = tuple(frames["Checks"].filter(Result=FAIL)["Check"])
        log.note(
            f"{format_count(int(frames['Packages']['Files'].sum()), 'file')} of {frames['Packages'].height} packages "
            f"and {format_count(int(frames['Statistics']['Values'].sum()), 'computed value')} were checked."
        )
        for message in list_warnings(frames):
            log.warn(message)
        for message in list_failures(frames):
            log.error(message)

        tables = {name: ResultTable(name, partial(iter, [frame])) for name, frame in frames.items()}
        write_result_files(tables, "csv", staging.run_directory / layout.RESULTS)
        created = datetime.fromisoformat(started)
        metadata = RunMetadata(created, f"procreg {VERSION}", (f"Run at {created:%Y-%m-%d %H:%M} UTC.",))
        reports = write_reports(build_listing(RUN_NAME, frames), report_spec, metadata, staging.run_directory, log)

        status = ExitStatus.CHECK_FAILED if failed_checks else ExitStatus.DONE
        summary = RunSummary(
            RUN_NAME,
            TITLE,
            None,
            started,
            status,
            log,
            failed_checks,
            signing_key=signing_key,
            report_files=reports.file_names,
        )
        run_directory = publish_run_without_job(staging, summary)
        staging.update_latest_link(run_directory, started)
    update_index(output_directory)
    return TaskOutcome(status, log, run_directory, failed_checks=failed_checks)


def _build_report_spec(formats: Sequence[str]) -> ReportSpec:
    for name in formats:
        if name.casefold() not in ALLOWED_FORMATS:
            hint = suggest_choice(name, ALLOWED_FORMATS)
            raise JobError(SourceLocation("--formats"), f"invalid format '{name}' for this report. {hint}")
    return ReportSpec(formats=tuple(name.casefold() for name in formats), signoff=SIGNOFF_ROLES)
