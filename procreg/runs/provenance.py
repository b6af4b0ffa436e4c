"""What a run records of its inputs: the job as run, its data, and the lines that identify both in a report."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import PurePath
from typing import Any

import polars as pl

from procreg.archive.writer import ArchivedInputs, DatasetRecord, RunInputs
from procreg.data.dataset import Dataset
from procreg.data.step_columns import describe_step_source
from procreg.expressions.params import escape_parameters, mask_environment
from procreg.expressions.parser import quote_column_name
from procreg.job.file_source import FileSpec
from procreg.job.formula import Name
from procreg.job.load import LoadedJob
from procreg.job.result_sources import NOTATION_KEYS, JobData, StepData
from procreg.job.sources import DatabaseData, DataSpec, QueryData
from procreg.job.spec import StepSpec
from procreg.log import format_count
from procreg.render.templating import hash_templates, list_template_overrides
from procreg.render.writers import RunMetadata
from procreg.runs.analysis import Analysis, StepAnalysis
from procreg.version import VERSION

type RawKeys = dict[str, Any]

SNAPSHOT_STEM = "data"  # in a job without steps
FOOTER_HASH_DIGITS = 12
MAX_PRINTED_CHARACTERS = 500  # of an expression or a parameter; the archived job has all of it


def build_run_inputs(loaded_job: LoadedJob, analysis: Analysis) -> RunInputs:
    """Describe inputs/: the job, rewritten to read the snapshots beside it, and those snapshots."""
    job = loaded_job.job
    if job.steps:
        raw_steps = map(_normalize_keys, loaded_job.raw_keys["steps"].values())
        archived_steps, records = {}, []
        for number, (raw_step, step) in enumerate(zip(raw_steps, analysis.steps, strict=True), 1):
            archived_steps[step.input.name], record = _archive_step(raw_step, step, f"step{number}")
            records.append(record)
        archived_keys = loaded_job.raw_keys | {"steps": archived_steps}
    else:
        archived_keys, record = _archive_step(loaded_job.raw_keys, analysis.steps[0], None)
        records = [record]
    return RunInputs(
        job=archived_keys,
        params=job.params,
        archive_data=job.archive.data,
        template_directory=job.report.templates,
        template_files=list_template_overrides(job.report),
        templates_sha256=hash_templates(job.report),
        datasets=records,
    )


def build_run_metadata(loaded_job: LoadedJob, archived: ArchivedInputs, created: datetime) -> RunMetadata:
    """Return what a report says of its run. It names no directory, so that its bytes are the same in any."""
    job = loaded_job.job
    job_hash, data_hash = archived.job_sha256[:FOOTER_HASH_DIGITS], archived.data_sha256[:FOOTER_HASH_DIGITS]
    lines = [f"Job {loaded_job.name}, run at {created:%Y-%m-%d %H:%M} UTC."]
    for (name, step), record in zip(job.named_steps, archived.inputs.datasets, strict=True):
        lines += (f"Step {name}: {line}" if name else line for line in _describe_rows(step, record))
    if job.params:
        lines.append(
            "Parameters: " + ", ".join(f"{name} = {_truncate_text(value)}" for name, value in job.params.items())
        )
    return RunMetadata(created, f"procreg {VERSION}, job {job_hash}, data {data_hash}", tuple(lines))


def _archive_step(raw_keys: RawKeys, analysis: StepAnalysis, file_stem: str | None) -> tuple[RawKeys, DatasetRecord]:
    """Return a step's `raw_keys` as they are archived, and the record of its data."""
    step, dataset = analysis.input.step, analysis.dataset
    snapshot_file = f"{file_stem or SNAPSHOT_STEM}.parquet"
    archived_keys = raw_keys | {"labels": _collect_labels(dataset)}
    # The snapshot holds these columns as text, where a list such as `_numeric_` would no longer find them.
    for key, lists, names in (("id", step.id, dataset.roles.id), ("keep", step.keep, dataset.roles.keep)):
        if any(not isinstance(item, Name) and item.numeric_only for item in lists):
            archived_keys[key] = list(map(quote_column_name, names))
    # A reference to a step stays, so that a rerun also tests how one step feeds the next.
    if not isinstance(step.data, StepData):
        archived_keys["data"] = _build_snapshot_source(analysis, snapshot_file)
    prediction_frames, prediction_hashes = _redirect_predictions(
        archived_keys, analysis, f"{file_stem}-" if file_stem else ""
    )
    record = DatasetRecord(
        step_name=analysis.input.name,
        file_name=snapshot_file,
        snapshot=dataset.snapshot,
        extra_frames=prediction_frames,
        origin=_describe_origin(step.data, raw_keys.get("data"), dataset.source_name, dataset.table_sources),
        sources={**dataset.source_hashes, **prediction_hashes},
        rows_read=dataset.rows_read,
        rows_kept=dataset.snapshot.row_count,
        source_runs=analysis.input.source_runs,
    )
    return {key: value for key, value in archived_keys.items() if value != {}}, record


def _build_snapshot_source(analysis: StepAnalysis, snapshot_file: str) -> str | RawKeys:
    """BY and class values stay text in a snapshot. Sorting them, or reading them in a later step, needs these keys."""
    notation: RawKeys = {}
    for key in NOTATION_KEYS if analysis.input.name is None else (*NOTATION_KEYS, "missing"):
        if value := getattr(analysis.input.step.data, key, None):
            notation[key] = (
                list(map(escape_parameters, value)) if isinstance(value, tuple) else escape_parameters(str(value))
            )
    return {"path": snapshot_file, **notation} if notation else snapshot_file


def _collect_labels(dataset: Dataset) -> dict[str, str]:
    """Return the labels of the archived columns, including those that the source supplied."""
    roles = dataset.roles
    columns = {*roles.column_types, *(column.name for column in roles.derived)}
    return {name: escape_parameters(label) for name, label in roles.labels.items() if name in columns and label}


def _redirect_predictions(
    archived_keys: RawKeys, analysis: StepAnalysis, file_prefix: str
) -> tuple[dict[str, pl.DataFrame], dict[str, str]]:
    """Point each model in `archived_keys` at its own copy of a `predict` file. Return the copies and source hashes."""
    frames: dict[str, pl.DataFrame] = {}
    source_hashes: dict[str, str] = {}
    step = analysis.input.step
    model_specs = [step, *(model_spec for _, model_spec in step.models)]
    if not analysis.fit or not any(isinstance(model_spec.predict, FileSpec) for model_spec in model_specs):
        return frames, source_hashes
    archived_keys.pop("predict", None)
    models = analysis.fit.plan.models
    raw_models = _list_raw_models(archived_keys["models"]) if step.models else [archived_keys]
    for number, (model, raw_model) in enumerate(zip(models, raw_models, strict=True), 1):
        if model.prediction_data:
            raw_model["predict"] = file_name = f"{file_prefix}predict{number}.parquet"
            frames[file_name] = model.prediction_data.source_frame
            source_hashes |= model.prediction_data.source_hashes
    if step.models:
        archived_keys["models"] = {model.label: raw_model for model, raw_model in zip(models, raw_models, strict=True)}
    return frames, source_hashes


def _list_raw_models(raw_models: Any) -> list[RawKeys]:
    """Return each model's keys, from any of the forms that `models` accepts."""
    items = raw_models if isinstance(raw_models, list) else [raw_models]
    values = [value for item in items for value in (item.values() if isinstance(item, dict) else [item])]
    return [_normalize_keys(value) if isinstance(value, dict) else {"model": value} for value in values]


def _normalize_keys(raw_mapping: Mapping[str, Any]) -> RawKeys:
    return {key.strip().casefold(): value for key, value in raw_mapping.items()}


def _describe_origin(
    data: DataSpec | None, raw_data: Any, source_name: str, table_sources: Mapping[str, str] = frozendict()
) -> RawKeys:
    """Return the `data` key without passwords, inline rows and the values of environment variables."""
    origin = _normalize_keys(raw_data) if isinstance(raw_data, dict) else {}
    match data:
        case FileSpec():
            return origin | {"path": mask_environment(data.path)}
        case DatabaseData():
            return origin | {"url": source_name}
        case QueryData():
            tables = zip(data.tables.items(), origin["tables"].values(), strict=True)
            return origin | {
                "tables": {
                    name: _describe_origin(table, raw_table, table_sources.get(name, ""))
                    for (name, table), raw_table in tables
                }
            }
        case StepData() | JobData():
            references = {key: getattr(data, key, None) for key in ("job", "step", "table")}
            return origin | {key: value for key, value in references.items() if value}
    return {}


def _describe_source(origin: Mapping[str, Any]) -> str:
    if "path" in origin:
        return PurePath(origin["path"]).name
    if "tables" in origin:
        return f"a query over {', '.join(_describe_source(table) for table in origin['tables'].values())}"
    if "job" in origin:
        return f"table {origin['table']} of job {origin['job']}"
    if "step" in origin:
        return describe_step_source(origin["step"], origin.get("table"))
    return "a database query" if "url" in origin else "inline rows"


def _describe_rows(step: StepSpec, record: DatasetRecord) -> Iterator[str]:
    if record.origin:
        yield f"{format_count(record.rows_read, 'row')} read from {_describe_source(record.origin)}."
    if len(record.source_runs) == 1:
        yield f"Source run: {record.source_runs[0]}"
    elif record.source_runs:
        yield f"Source runs: {len(record.source_runs)}, from {record.source_runs[0]} to {record.source_runs[-1]}"
    for column, expression in step.derive.items():
        yield f"Derived: {column} = {_truncate_text(expression.text)}"
    if step.where:
        yield f"{format_count(record.rows_kept, 'row')} kept where {_truncate_text(step.where.text)}"


def _truncate_text(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= MAX_PRINTED_CHARACTERS else f"{line[:MAX_PRINTED_CHARACTERS]}..."
