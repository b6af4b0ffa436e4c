"""Selection by fitting every model that a step could lead to. Of tied models, the first is taken."""

from collections import namedtuple
from functools import cache
from itertools import combinations

from tests.reference.exact import to_floats
from tests.reference.expected import compute_f_p_value

FTest = namedtuple("FTest", ["f_value", "p_value", "mean_square"])


class ExhaustiveSelection:
    """A model is a frozenset of column indices. `effects` lists the columns of each effect."""

    def __init__(self, full_fit, effects, include=0):
        self.effects, self.include = effects, include
        self.fit = cache(lambda model: full_fit.select_columns(sorted(model)))
        self.base = frozenset(range(full_fit.has_intercept))

    def add_effect(self, model, effect):
        for column in self.effects[effect]:
            if self.fit(model | {column}).rank > len(model):
                model |= {column}
        return model

    def build_leading_model(self, count):
        model = self.base
        for effect in range(count):
            model = self.add_effect(model, effect)
        return model

    def list_effects(self, model):
        return [effect for effect, columns in enumerate(self.effects) if not model.isdisjoint(columns)]

    def compute_f_test(self, small, large):
        df, ss = len(large) - len(small), self.fit(small).sse - self.fit(large).sse
        f = to_floats(ss / df) / self.fit(large).mse if ss else 0.0
        return FTest(f, compute_f_p_value(f, df, self.fit(large).error_df), ss / df)

    def _list_entries(self, model):
        larger = [
            self.add_effect(model, effect)
            for effect in range(len(self.effects))
            if effect not in self.list_effects(model)
        ]
        return [
            candidate
            for candidate in larger
            if candidate != model and self.fit(candidate).error_df > 0 and self.fit(model).sse
        ]

    def _find_removal(self, model, stay_level):
        reduced_models = [
            model - set(self.effects[effect]) for effect in self.list_effects(model) if effect >= self.include
        ]
        tests = {reduced: self.compute_f_test(reduced, model) for reduced in reduced_models}
        weakest = min(tests, key=lambda reduced: (-tests[reduced].p_value, tests[reduced].mean_square), default=None)
        return weakest if tests and tests[weakest].p_value > stay_level else None

    def _find_entry(self, model, entry_level):
        tests = {extended: self.compute_f_test(model, extended) for extended in self._list_entries(model)}
        strongest = min(tests, key=lambda larger: (tests[larger].p_value, -tests[larger].mean_square), default=None)
        return strongest if tests and tests[strongest].p_value <= entry_level else None

    def select_by_significance(self, model, entry_level, stay_level):
        path = [model]
        while True:
            model = self._find_removal(path[-1], stay_level) if stay_level else None
            if model is None:
                model = self._find_entry(path[-1], entry_level) if entry_level else None
                if model is None or model in path:
                    return path
            path.append(model)

    def select_by_swapping(self, model, max_size, choose):
        path, columns = [model], [column for (column,) in self.effects]
        while True:
            movable = [column for column in columns[self.include :] if column in model]
            swaps = [
                model - {removed} | {entered} for removed in movable for entered in columns if entered not in model
            ]
            moves = [
                candidate
                for candidate in swaps
                if self.fit(candidate).rank == len(candidate) and self.fit(candidate).sse < self.fit(model).sse
            ]
            moves = moves or (self._list_entries(model) if len(self.list_effects(model)) < max_size else [])
            if not moves:
                return path
            path.append(model := choose(moves, key=lambda candidate: -self.fit(candidate).sse))

    def rank_subsets(self, size):
        """Return every model of full rank with `size` effects, by increasing SSE."""
        free = [column for (column,) in self.effects[self.include :]]
        models = [
            self.build_leading_model(self.include) | set(added) for added in combinations(free, size - self.include)
        ]
        return sorted(
            (candidate for candidate in models if self.fit(candidate).rank == len(candidate)),
            key=lambda candidate: self.fit(candidate).sse,
        )
