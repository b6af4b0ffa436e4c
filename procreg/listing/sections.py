"""The sections, tables and figures of a job, in the order that SAS prints them."""

from collections.abc import Callable, Iterator
from itertools import chain

from procreg.document.formatted import ParagraphStyle
from procreg.document.table import Document, Item, Section
from procreg.job.report import ReportSpec
from procreg.listing.plots.figures import build_figures
from procreg.listing.table_builder import build_note
from procreg.listing.tables import anova, hypotheses, matrices, observations, parameters, residual_tests, variables
from procreg.listing.tables.calibration import build_calibration_summary, build_calibration_tables
from procreg.listing.tables.comparison import build_coefficient_comparison, build_model_comparison
from procreg.listing.tables.flags import build_flag_tables
from procreg.listing.tables.group_summary import build_group_summary
from procreg.listing.tables.interpretation import build_interpretation
from procreg.listing.tables.outest import build_outest
from procreg.listing.tables.predictions import build_predictions
from procreg.listing.tables.selection_steps import build_selection_steps
from procreg.listing.tables.stability import build_stability_summary, build_stability_tables
from procreg.listing.tables.subsets import build_subset_summary, format_method_title
from procreg.listing.tables.transform import build_transformations
from procreg.listing.tables.ttest import build_two_sample_tables
from procreg.listing.windows import build_window_document
from procreg.model.fit_result import FitResult
from procreg.model.job_fit import JobFit, ModelResult
from procreg.model.windows import WindowData
from procreg.stats.numeric_context import use_reproducible_arithmetic

PROCEDURE = "The REG Procedure"
FIT_TABLE_BUILDERS: tuple[Callable[[FitResult], Iterator[Item]], ...] = (
    matrices.build_inverse,
    anova.build_absorbed_effects,
    anova.build_anova,
    anova.build_fit_statistics,
    anova.build_degenerate_fit_notes,
    anova.build_dependence_equations,
    parameters.build_parameter_estimates,
    parameters.build_large_sample_estimates,
    build_interpretation,
    matrices.build_estimate_matrices,
    residual_tests.build_specification_test,
    residual_tests.build_durbin_watson,
    residual_tests.build_assumption_tests,
    build_predictions,
    build_flag_tables,
    build_transformations,
    build_two_sample_tables,
    build_calibration_tables,
    build_stability_tables,
)


@use_reproducible_arithmetic()  # results such as Anova derive their ratios on access
def build_document(job_fit: JobFit, report: ReportSpec) -> Document:
    """Declare every table and figure of `job_fit`."""
    printed_fits = [result for result in job_fit.fits if not result.options.noprint]
    sections = list(_build_comparison_sections(job_fit, printed_fits, report))
    sections += _build_variable_sections(job_fit)
    for model_result in job_fit.models:
        sections += _build_model_sections(model_result, job_fit)
    if len(job_fit.models) > 1:
        is_printed = not all(options.noprint for options in job_fit.plan.options)
        items = list(build_model_comparison(job_fit.fits))
        sections.append(Section(("Model Comparison",), (PROCEDURE,), items, is_printed=is_printed))
    if outest_results := [result for result in job_fit.fits if result.outest_rows]:
        is_printed = not all(result.options.noprint for result in outest_results)
        sections.append(Section(("OUTEST",), (PROCEDURE,), [build_outest(outest_results)], is_printed=is_printed))
    if isinstance(job_fit.data, WindowData):
        return build_window_document(job_fit, job_fit.data, sections, _build_fit_heading)
    return Document(sections, job_fit.data.group_labels, list(_build_opening_sections(job_fit, printed_fits)))


def _build_opening_sections(job_fit: JobFit, printed_fits: list[FitResult]) -> Iterator[Section]:
    """A fit with `calibration` or `stability` has a summary of its own, with or without BY groups."""
    if summaries := [*chain(build_calibration_summary(fit), build_stability_summary(fit)) for fit in printed_fits]:
        yield Section(("Summary",), (), summaries)
    other_fits = [result for result in printed_fits if not (result.calibration or result.stability)]
    if other_fits and job_fit.data.group_count > 1:
        yield Section(("Summary of BY Groups",), (PROCEDURE,), list(map(build_group_summary, other_fits)))


def _build_comparison_sections(job_fit: JobFit, printed_fits: list[FitResult], report: ReportSpec) -> Iterator[Section]:
    """The format `latex` writes this table, so it needs one even of a single model."""
    if "latex" in report.formats:
        fits = printed_fits or job_fit.fits
    else:
        fits = printed_fits if len({result.model.label for result in printed_fits}) > 1 else []
    if fits and not isinstance(job_fit.data, WindowData):
        items = list(build_coefficient_comparison(fits, report.comparison_decimals))
        yield Section(("Comparison of Estimates",), (PROCEDURE,), items)


def _build_variable_sections(job_fit: JobFit) -> Iterator[Section]:
    items = list(variables.build_descriptive_tables(job_fit))
    if items or not job_fit.models:
        items.insert(0, variables.build_observation_counts(job_fit.data, is_stored=not job_fit.models))
    items += variables.build_outsscp(job_fit)
    if items:
        is_printed = not all(options.noprint for options in job_fit.plan.options)
        yield Section(("Variables",), (PROCEDURE,), items, is_printed=is_printed)


def _build_model_sections(model_result: ModelResult, job_fit: JobFit) -> Iterator[Section]:
    label, is_printed = model_result.model.label, not model_result.model.options.noprint
    heading, model_keys = (PROCEDURE, f"Model: {label}"), {"Model": label}
    if items := list(matrices.build_model_crossproducts(model_result)):
        yield Section((label,), heading, items, model_keys, is_printed)
    for result in model_result.fits:
        keys = model_keys | {"Dependent": result.dependent}
        row_tables = chain(observations.build_output_statistics(result), observations.build_partial_data(result))
        for section_items in (_build_fit_items(result), row_tables, build_figures(result, job_fit)):
            if items := list(section_items):  # SAS repeats the heading before each
                yield Section((label, result.dependent), _build_fit_heading(result), items, keys, is_printed)
        if items := [*hypotheses.build_test_tables(result, test) for test in result.tests]:
            yield Section((label, f"Tests for {result.dependent}"), heading, items, keys, is_printed)
    for mtest in model_result.mtests:
        hypothesis = mtest.hypothesis.hypothesis
        title = f"Multivariate Test{':' * hypothesis.is_named} {hypothesis.label}"
        items = list(hypotheses.build_multivariate_tables(mtest, job_fit.data.has_rows))
        yield Section((label, title), (*heading, title), items, model_keys, is_printed)


def _build_fit_heading(result: FitResult) -> tuple[str, ...]:
    return (PROCEDURE, f"Model: {result.model.label}", _format_role(result, "Dependent Variable", result.dependent))


def _format_role(result: FitResult, role: str, column: str) -> str:
    return " ".join(filter(None, [f"{role}: {column}", result.data.roles.labels.get(column)]))


def _build_fit_items(result: FitResult) -> Iterator[Item]:
    if result.model.constraints:
        yield build_note(result.has_rows, "Restrictions have been applied to parameter estimates.")
    if result.selection and not result.step_statistics:
        yield build_note(result.has_rows, format_method_title(result.options.selection), ParagraphStyle.HEADING)
    yield variables.build_observation_counts(result.data)
    for role, column in (("Weight", result.data.roles.weight), ("Frequency", result.data.roles.freq)):
        if column:
            yield build_note(result.has_rows, _format_role(result, role, column), ParagraphStyle.PLAIN)
    if not result.has_rows.all():
        yield build_note(~result.has_rows, "No observation of this BY group can be used.")
    if result.selection:
        if result.step_statistics:
            yield from build_selection_steps(result, result.selection, result.step_statistics)
        else:
            yield from build_subset_summary(result, result.selection)
        heading = "Model with All Regressors" if result.options.selection == "rsquare" else "Selected Model"
        yield build_note(result.has_rows, heading, ParagraphStyle.HEADING)
    for build_tables in FIT_TABLE_BUILDERS:
        yield from build_tables(result)
