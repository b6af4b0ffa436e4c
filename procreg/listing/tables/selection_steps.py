"""The steps of FORWARD, BACKWARD, STEPWISE, MAXR and MINR, and their summary."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from procreg.document.formats import FOUR_DECIMALS, R_SQUARE, SHORT, STATISTIC, Fixed, format_integer, format_p_value
from procreg.document.formatted import ParagraphStyle
from procreg.document.table import Column, Item, Notes, RepeatedItems, Table
from procreg.job.preconditions import SWAP_METHODS
from procreg.listing.table_builder import TableBuilder, build_note
from procreg.listing.tables.anova import build_anova_table
from procreg.model.fit_result import FitResult
from procreg.model.selection import Selection, get_significance_levels
from procreg.model.selection_steps import CandidateTests, StepStatistics
from procreg.stats.arrays import BoolArray
from procreg.stats.stepwise import NO_EFFECT

METHOD_TITLES = {
    "forward": "Forward Selection",
    "backward": "Backward Elimination",
    "stepwise": "Stepwise Selection",
    "maxr": "Maximum R-Square Improvement",
    "minr": "Minimum R-Square Improvement",
}


def build_selection_steps(result: FitResult, selection: Selection, statistics: StepStatistics) -> Iterator[Item]:
    """Yield each step's tables, the reason why the search ended, and SelectionSummary."""
    steps, options = _StepTables(result, selection, statistics), result.options
    yield RepeatedItems(selection.group, list(steps.iter_items()), is_printed=options.details != "summary")
    for group_mask, text in _iter_stop_reasons(result, selection, statistics):
        yield build_note(result.has_rows & group_mask, text, ParagraphStyle.PLAIN)
    if options.selection not in SWAP_METHODS:
        yield steps.build_summary()


def _iter_stop_reasons(
    result: FitResult, selection: Selection, statistics: StepStatistics
) -> Iterator[tuple[BoolArray, str]]:
    options, effect_counts = result.options, statistics.final_effect_counts
    has_any, has_all = effect_counts > 0, effect_counts == len(result.model.effects)
    if options.selection in SWAP_METHODS:
        reached_stop = (effect_counts == options.stop) & ~has_all
        yield reached_stop, "The selection stopped at its greatest size, STOP."
        yield ~reached_stop, "No further improvement in R-Square is possible."
        return
    entry_level, stay_level = get_significance_levels(options)
    has_no_error_df = result.summary.has_no_error_df
    is_finished = ~selection.reached_max_steps & ~has_no_error_df
    yield selection.reached_max_steps, "The selection stopped at its greatest number of steps, MAXSTEP."
    yield has_no_error_df, "No variable can be tested, as the model leaves no degrees of freedom for error."
    if stay_level is not None:
        status = "required or significant" if options.include else "significant"
        yield is_finished & has_any, f"All variables left in the model are {status} at the {stay_level:.4f} level."
    if entry_level is None:
        yield is_finished & ~has_any, "All variables have been removed from the model."
    else:
        criterion = f"variable met the {entry_level:.4f} significance level for entry into the model."
        yield is_finished & has_all, "All variables have been entered into the model."
        yield is_finished & has_any & ~has_all, f"No other {criterion}"
        yield is_finished & ~has_any, f"No {criterion}"


class _StepTables:
    """Within `iter_items`, the group index of a table or note is the index of a step."""

    def __init__(self, result: FitResult, selection: Selection, statistics: StepStatistics) -> None:
        self.result = result
        self.selection = selection
        self.statistics = statistics
        self.method_title = METHOD_TITLES[result.options.selection]
        self.effect_names = list(result.model.effects)
        has_effects = np.array([step.effect_count > 0 for step in selection.steps])
        self.is_listed: BoolArray = (statistics.step_numbers > 0) | has_effects

    def iter_items(self) -> Iterator[Table | Notes]:
        statistics, has_intercept = self.statistics, self.result.fit.spec.has_intercept
        yield Notes(self._format_heading, ParagraphStyle.HEADING)
        if statistics.entry_tests and statistics.removal_tests:
            yield self._build_candidate_tests(statistics.entry_tests, is_entry=True)
            yield self._build_candidate_tests(statistics.removal_tests, is_entry=False)
        yield Notes(self._describe_change)
        yield build_anova_table(
            "SelANOVA", statistics.anova, has_intercept, self.is_listed, step_numbers=statistics.step_numbers
        )
        builder = TableBuilder(self.selection.members & self.is_listed[:, None])
        columns = [
            builder.build_integers("Step", "", statistics.step_numbers, is_printed=False),
            builder.build_texts("Variable", "Variable", self.result.model.parameter_names),
            builder.build_numbers("Estimate", "Parameter Estimate", self.selection.estimates),
            builder.build_numbers("StdErr", "Standard Error", statistics.standard_errors),
            builder.build_numbers("TypeIISS", "Type II SS", statistics.type2_ss),
            builder.build_numbers("FValue", "F Value", statistics.f_value, STATISTIC),
            builder.build_numbers("ProbF", "Pr > F", statistics.p_value, format_p_value),
        ]
        yield builder.build_table("SelParmEst", "", columns)
        yield Notes(self._describe_model)

    def _format_heading(self, index: int) -> Iterator[str]:
        if self.is_listed[index]:
            yield f"{self.method_title}: Step {self.statistics.step_numbers[index]}"

    def _describe_change(self, index: int) -> Iterator[str]:
        step, statistics, effects = self.selection.steps[index], self.statistics, self.result.model.effects
        fit_text = f"R-Square = {R_SQUARE(statistics.r_square[index])} and C(p) = {FOUR_DECIMALS(statistics.cp[index])}"
        if statistics.step_numbers[index] == 0 and self.is_listed[index]:
            is_backward = self.result.options.selection == "backward"
            yield f"{'All' if is_backward else f'First {step.effect_count}'} Variables Entered: {fit_text}"
            for name, columns in effects.items() if is_backward else ():
                if not step.members[columns].any():
                    yield f"{name} is a linear combination of the others, and is left out."
        for effect, verb in ((step.removed, "Removed"), (step.entered, "Entered")):
            if effect != NO_EFFECT:
                name = self.effect_names[effect]
                yield f"{'Group' if len(effects[name]) > 1 else 'Variable'} {name} {verb}: {fit_text}"

    def _describe_model(self, index: int) -> Iterator[str]:
        if self.statistics.has_slopes[index]:
            yield "Bounds on condition number: " + ", ".join(map(SHORT, self.statistics.condition_bounds[index]))
        if (step := self.selection.steps[index]).is_best_of_size:
            yield f"The above model is the best {step.effect_count}-variable model found."

    def _build_candidate_tests(self, tests: CandidateTests, is_entry: bool) -> Table:
        builder, action = TableBuilder(tests.is_tested), "Entry" if is_entry else "Removal"
        columns = [
            builder.build_integers("Step", "", self.statistics.step_numbers, is_printed=False),
            builder.build_texts("Variable", "Variable", self.effect_names),
            builder.build_numbers("Tolerance", "Tolerance", tests.tolerance, Fixed(8, 6))
            if is_entry
            else builder.build_numbers("PartialRSquare", "Partial R-Square", tests.partial_r_square, R_SQUARE),
            builder.build_numbers("ModelRsquare", "Model R-Square", tests.model_r_square, R_SQUARE),
            builder.build_numbers("FValue", "F Value", tests.f_value, STATISTIC),
            builder.build_numbers("ProbF", "Pr > F", tests.p_value, format_p_value),
        ]
        return builder.build_table(f"{action}Statistics", f"Statistics for {action}", columns)

    def build_summary(self) -> Table:
        statistics, method = self.statistics, self.result.options.selection
        indices = np.flatnonzero(statistics.step_numbers > 0)
        steps = [self.selection.steps[index] for index in indices]
        entered = self._get_effect_names([step.entered for step in steps])
        removed = self._get_effect_names([step.removed for step in steps])
        columns = [
            Column("Step", "Step", statistics.step_numbers[indices], format_integer, is_stub=True),
            Column("VarEntered", "Variable Entered", entered, is_printed=method != "backward"),
            Column("VarRemoved", "Variable Removed", removed, is_printed=method != "forward"),
            Column("NumberIn", "Number Vars In", statistics.anova.model_df[indices], format_integer),
            Column("PartialRSquare", "Partial R-Square", statistics.partial_r_square[indices], R_SQUARE),
            Column("ModelRsquare", "Model R-Square", statistics.r_square[indices], R_SQUARE),
            Column("Cp", "C(p)", statistics.cp[indices], Fixed(7, 4)),
            Column("FValue", "F Value", np.array([step.f_value for step in steps], float), STATISTIC),
            Column("ProbF", "Pr > F", np.array([step.p_value for step in steps], float), format_p_value),
        ]
        return Table("SelectionSummary", f"Summary of {self.method_title}", self.selection.group[indices], columns)

    def _get_effect_names(self, effects: list[int]) -> pl.Series:
        return pl.Series(
            [None if effect == NO_EFFECT else self.effect_names[effect] for effect in effects], dtype=pl.String
        )
