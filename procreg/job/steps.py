"""Validate how the steps of a job fit together."""

from collections.abc import Mapping

from procreg import limits
from procreg.errors import JobError, suggest_choice
from procreg.job.result_sources import StepData
from procreg.job.source_tree import iter_sources
from procreg.job.spec import Job, StepSpec
from procreg.job.validators import get_declared_keys
from procreg.job.yaml_loader import YamlNode


def validate_top_level_keys(keys: Mapping[str, YamlNode]) -> None:
    """Raise a JobError if `steps` is not a mapping, or if a key that describes one step stands beside it."""
    if "steps" not in keys:
        return
    if not isinstance(keys["steps"].value, dict):
        message = "`steps` takes named steps, not a list. Put a name above each step's keys, as in `first:`."
        raise JobError(keys["steps"].location, message)
    step_keys = get_declared_keys(StepSpec).keys() - {"checks"}
    for key, node in keys.items():
        if key in step_keys:
            raise JobError(node.location, f"in a job with `steps`, `{key}` belongs to a step. Move it under that step.")


def validate_steps(job: Job) -> None:
    """Raise a JobError unless each step has data, and refers only to earlier steps."""
    if len(job.steps) > limits.MAX_STEPS:
        first_excess_step = list(job.steps.values())[limits.MAX_STEPS]
        raise JobError(first_excess_step.location, f"the job exceeds {limits.MAX_STEPS} steps. Split it.")
    earlier_names: list[str] = []
    for name, step in job.named_steps:
        if step.data is None:
            example = f"{{step: {earlier_names[-1]}}}" if earlier_names else "measurements.csv"
            raise JobError(
                step.location, f"the {'step' if name else 'job'} has no data. Add it, as in `data: {example}`."
            )
        for source in iter_sources(step.data):
            if isinstance(source, StepData):
                _validate_reference(source, earlier_names, job)
        if name is not None:
            _validate_check_names(step, job)
            earlier_names.append(name)


def _validate_reference(reference: StepData, earlier_names: list[str], job: Job) -> None:
    if not job.steps:
        message = "`step` refers to an earlier step, and this job has no `steps`. For another job's step, add `job`."
        raise JobError(reference.location, message)
    name = job.find_step_name(reference.step)
    if name is None:
        hint = suggest_choice(reference.step, earlier_names)
        raise JobError(reference.location, f"there is no step '{reference.step}'. {hint}")
    if name not in earlier_names:
        message = f"a step can read only the steps above it, and '{name}' is not one of them. Reorder the steps."
        raise JobError(reference.location, message)
    if reference.table and not job.steps[name].has_analysis:
        message = f"the step '{name}' has no model, and so no result tables. Remove `table` to read its rows."
        raise JobError(reference.location, message)


def _validate_check_names(step: StepSpec, job: Job) -> None:
    job_check_names = {name.casefold() for name in job.checks}
    for name, check in step.checks.items():
        if name.casefold() in job_check_names:
            raise JobError(check.location, f"the job has a check named '{name}' too. Rename one.")
