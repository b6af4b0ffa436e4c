"""The results as sentences. They speak of association and prediction, never of cause."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from procreg.document.formats import BEST, FOUR_DECIMALS, GENERAL, format_confidence_level, format_p_value
from procreg.document.table import Column, Item, Table
from procreg.listing.table_builder import format_combination
from procreg.listing.tables.hypotheses import format_alternative, format_null_hypothesis
from procreg.model.design import Term
from procreg.model.fit_result import FitResult
from procreg.model.inference import HypothesisResult
from procreg.model.interpretation import Interpretation


def build_interpretation(result: FitResult) -> Iterator[Item]:
    """Yield Interpretation."""
    if not result.interpretation:
        return
    writer = _SentenceWriter(result, result.interpretation)
    groups = np.flatnonzero(result.has_rows).tolist()
    rows = [(group, topic, text) for group in groups for topic, text in writer.iter_sentences(group)]
    group, topics, texts = zip(*rows, strict=True)
    columns = [Column("Topic", "", pl.Series(topics), is_stub=True), Column("Sentence", "", pl.Series(texts))]
    yield Table("Interpretation", "Interpretation", np.array(group), columns)


def format_prose_number(value: float) -> str:
    """Return `value` in the general format, without trailing zeros."""
    text = GENERAL(value)
    return text.rstrip("0").rstrip(".") if "." in text and "E" not in text else text


def _format_p_clause(p_value: float) -> str:
    return "p < .0001" if p_value < 0.0001 else f"p = {format_p_value(p_value)}"


class _SentenceWriter:
    def __init__(self, result: FitResult, interpretation: Interpretation) -> None:
        self.result = result
        self.interpretation = interpretation
        self.terms = result.parameter_terms
        self.r_square = result.fit.anova.r_square
        self.within_r_square = result.fit.within_r_square
        self.method_prefix = f"{result.covariance.method}, " if result.covariance.is_robust else ""

    def iter_sentences(self, group: int) -> Iterator[tuple[str, str]]:
        """Yield each topic with its sentence."""
        result, fit, dependent = self.result, self.result.fit, self.result.dependent
        names = [term.name if term.factors else "" for term in self.terms]
        effects = "".join(f" + effect of {name}" for name in result.model.absorbed_variables)
        equation = format_combination(fit.estimates[group], names, format_prose_number) + effects
        yield "Equation", f"Predicted {dependent} = {equation}"
        slopes = [index for index, term in enumerate(self.terms) if term.factors and fit.selected[group, index]]
        if len(slopes) == 1 and not effects and np.isfinite(r := self.interpretation.correlations[group, slopes[0]]):
            yield "Correlation", f"Pearson's r between {names[slopes[0]]} and {dependent} is {FOUR_DECIMALS(r)}."
        for index in slopes:
            other_terms = [self.terms[other] for other in slopes if other != index]
            yield self.terms[index].name, self._describe_slope(group, index, other_terms)
        if slopes and np.isfinite(r_square := self.r_square[group]):
            center = "its mean" if fit.has_constant else "0"
            yield (
                "R-Square",
                f"The model accounts for {100 * r_square:.2f}% of the variation of {dependent} about {center}.",
            )
        if effects and np.isfinite(within := self.within_r_square[group]):
            yield (
                "Within R-Square",
                f"The regressors account for {100 * within:.2f}% of what the absorbed effects leave.",
            )
        for test in result.tests:
            if np.isfinite(test.p_value[group]):
                yield f"Test {test.hypothesis.label}", self._describe_test(group, test)
        for index in slopes:
            other_terms = [self.terms[other] for other in slopes if other != index]
            if sentence := self._describe_percent_change(group, index, other_terms):
                yield f"{self.terms[index].name} in percent", sentence
        if result.selection:
            yield "Selection", "These data also chose the regressors, so the p values are too small."

    def _describe_test(self, group: int, test: HypothesisResult) -> str:
        hypothesis, names, alpha = test.hypothesis, self.result.model.parameter_names, self.result.options.alpha
        if hypothesis.side:
            claim = f"that {format_alternative(hypothesis, names)}"
        else:
            claim = f"against {format_null_hypothesis(hypothesis, names)}"
        verdict = "evidence" if test.p_value[group] <= alpha else "not enough evidence"
        evidence = f"{self.method_prefix}{_format_p_clause(test.p_value[group])}"
        return f"At the {BEST(100 * alpha)}% level there is {verdict} {claim} ({evidence})."

    def _describe_slope(self, group: int, index: int, other_terms: list[Term]) -> str:
        term, slope = self.terms[index], self.result.fit.estimates[group, index]
        if self.interpretation.is_in_dependency[group, index]:
            return f"{term.name} is part of a linear dependence, so its slope has no meaning by itself."
        evidence, (name, level) = self._format_evidence(group, index), term.factors[0]
        if self._shares_variables(term, other_terms):
            advice = "Read it with the other terms that share its variables."
            return f"The coefficient is {format_prose_number(slope)}{evidence}. {advice}"
        if not (step := self._describe_step(term, other_terms)):
            assert level is not None
            level_name = self.result.data.design.level_names[name][level]
            return f"Where {name} is {level_name}, the intercept is {format_prose_number(slope)}{evidence}."
        change = f"{format_prose_number(abs(slope))} {'lower' if slope < 0 else 'higher'}"
        condition = self._format_condition(term, other_terms)
        return f"Where {step}, predicted {self.result.dependent} is {change}{condition}{evidence}."

    def _describe_percent_change(self, group: int, index: int, other_terms: list[Term]) -> str:
        """Return '' unless the dependent is logged and the slope can be read alone."""
        changes, term = self.interpretation.percent_changes, self.terms[index]
        if (
            not changes
            or self.interpretation.is_in_dependency[group, index]
            or self._shares_variables(term, other_terms)
        ):
            return ""
        if not (step := self._describe_step(term, other_terms)):
            return ""
        if regressor_scale := changes.regressor_scales[index]:
            step = f"{regressor_scale.original_name} is 1% higher"
        percent, lower, upper = (values[group, index] for values in (changes.estimates, *changes.limits))
        change = (
            f"{abs(percent):.4g}% {'lower' if percent < 0 else 'higher'}{self._format_condition(term, other_terms)}"
        )
        level = format_confidence_level(self.result.options.alpha)
        limits = f" ({self.method_prefix}{level} limits {lower:+.4g}% to {upper:+.4g}%)" if lower < upper else ""
        return f"Where {step}, the predicted median of {changes.dependent_scale.original_name} is {change}{limits}."

    def _describe_step(self, term: Term, other_terms: list[Term]) -> str:
        """Return the difference that the coefficient of `term` measures, or '' if it is one level's intercept."""
        name, level = term.factors[0]
        if level is None:
            return f"{name} is 1 higher"
        design = self.result.data.design
        level_names, reference_level = design.level_names[name], design.reference_levels[name]
        if any(model_term.factors == ((name, reference_level),) for model_term in [term, *other_terms]):
            return ""
        return f"{name} is {level_names[level]} and not {level_names[reference_level]}"

    def _format_condition(self, term: Term, other_terms: list[Term]) -> str:
        has_other_variables = any(other.factors[0][0] != term.factors[0][0] for other in other_terms)
        condition = ", with the other regressors the same" if has_other_variables else ""
        if absorbed_variables := self.result.model.absorbed_variables:
            condition += f", apart from the effects of {' and '.join(absorbed_variables)}"
        return condition

    def _shares_variables(self, term: Term, other_terms: list[Term]) -> bool:
        name = term.factors[0][0]
        return len(term.factors) > 1 or any(self._is_made_from_same_data(name, other) for other in other_terms)

    def _format_evidence(self, group: int, index: int) -> str:
        tests = self.interpretation.t_tests
        assert tests.limits
        p_value, lower, upper = (values[group, index] for values in (tests.p_value, *tests.limits))
        if not (np.isfinite(p_value) and lower < upper):
            return ""
        level = format_confidence_level(self.result.options.alpha)
        limits = f"{level} limits {format_prose_number(lower)} to {format_prose_number(upper)}"
        return f" ({self.method_prefix}{limits}, {_format_p_clause(p_value)})"

    def _is_made_from_same_data(self, name: str, term: Term) -> bool:
        """Return whether `term` shares a source column with the variable `name`, other than as one of its levels."""
        find_sources, columns = self.result.data.roles.find_source_columns, [column for column, _ in term.factors]
        return columns != [name] and any(find_sources(column) & find_sources(name) for column in columns)
