"""Print the outcomes of a batch: logs, run directories or JSON, and a summary."""

import sys
from collections.abc import Iterable, Mapping, Sequence
lazy import json

from procreg.archive.manifest import CHECK_FAILED, COMPLETE, FAILED, read_manifest
from procreg.cli.progress import Progress
from procreg.errors import ExitStatus
from procreg.log import LogLevel, format_count
from procreg.runs.tasks import Task, TaskOutcome

# The categories of a batch's summary, in order.
DONE, UNCHANGED = "done", "unchanged"
WITH_WARNINGS, WITH_FAILED_CHECK, WITH_ERROR = "with warnings", "with a failed check", "failed"


def print_outcomes(
    tasks: Sequence[Task], outcomes: Iterable[tuple[int, TaskOutcome]], *, quiet: bool, as_json: bool = False
) -> ExitStatus:
    """Print each log when its job ends, and the results in the order of `tasks`. Return the highest exit status."""
    outcome_by_index: dict[int, TaskOutcome] = {}
    printed_count, is_batch = 0, len(tasks) > 1
    with Progress(len(tasks), "jobs", quiet) as progress:
        for index, outcome in outcomes:
            outcome_by_index[index] = outcome
            progress.finished_count += 1
            prefix = f"[{_get_label(tasks[index])}] " if is_batch else ""
            for record in outcome.log.records:
                if record.level is not LogLevel.NOTE or not (is_batch or quiet):
                    progress.print_line(f"{record.level}: {prefix}{record.message}", sys.stderr)
            while next_outcome := outcome_by_index.get(printed_count):
                if as_json:
                    progress.print_line(_format_json(tasks[printed_count], next_outcome), sys.stdout)
                elif next_outcome.run_directory and not quiet:
                    progress.print_line(next_outcome.run_directory, sys.stdout)
                printed_count += 1
    status = max(outcome.status for outcome in outcome_by_index.values())
    if is_batch and (status or not quiet):
        print(f"NOTE: {_format_summary(tasks, outcome_by_index)}", file=sys.stderr)
    return status


def _format_json(task: Task, outcome: TaskOutcome) -> str:
    status, error = CHECK_FAILED if outcome.failed_checks else COMPLETE, None
    if outcome.error:
        status, error = FAILED, str(outcome.error)
        if outcome.run_directory:  # the manifest's message quotes no data that the job keeps out of the archive
            manifest = read_manifest(outcome.run_directory)
            status, error = manifest.status, manifest.error or error
    return json.dumps(
        {
            "job": _get_label(task),
            "status": status,
            "exit_status": int(outcome.status),
            "run_directory": outcome.run_directory and str(outcome.run_directory),
            "failed_checks": list(outcome.failed_checks),
            "error": error,
            "skipped": outcome.skipped,
        }
    )


def _format_summary(tasks: Sequence[Task], outcome_by_index: Mapping[int, TaskOutcome]) -> str:
    categories = (DONE, UNCHANGED, WITH_WARNINGS, WITH_FAILED_CHECK, WITH_ERROR)
    labels_by_category: dict[str, list[str]] = {category: [] for category in categories}
    for index, task in enumerate(tasks):
        labels_by_category[_classify_outcome(outcome_by_index[index])].append(_get_label(task))
    clauses = [
        f"{len(labels)} {category}" + ("" if category in (DONE, UNCHANGED) else f" ({', '.join(labels)})")
        for category, labels in labels_by_category.items()
        if labels
    ]
    return f"{format_count(len(tasks), 'job')}: {', '.join(clauses)}."


def _classify_outcome(outcome: TaskOutcome) -> str:
    if outcome.error:
        return WITH_ERROR
    if outcome.status == ExitStatus.CHECK_FAILED:
        return WITH_FAILED_CHECK
    if outcome.log.warnings or outcome.status == ExitStatus.WARNED:
        return WITH_WARNINGS
    return UNCHANGED if outcome.skipped else DONE


def _get_label(task: Task) -> str:
    return task.name or str(task.job_file)
