"""The options and plot requests of PROC REG, validated against the job's catalogues."""

from dataclasses import dataclass, field
from pathlib import Path

from procreg.errors import JobError, SourceLocation, suggest_choice
from procreg.job import yaml_loader
from procreg.job.option_resolution import OptionRequest, RequestedValue, resolve_options
from procreg.job.options import EXTRAS, OPTIONS_BY_ALIAS
from procreg.job.plots import PLOT_NAMES_BY_ALIAS
from procreg.job.preconditions import ModelTraits
from procreg.job.validators import JobContext
from procreg.log import Log
from procreg.sas.steps.procedure_step import DataSetName
from procreg.sas.syntax.statement import Statement, Token, TokenType

SAS_OPTIONS = {alias: entry for alias, entry in OPTIONS_BY_ALIAS.items() if entry.topic != EXTRAS}
LEGACY_GRAPHICS_OPTIONS = ("lineprinter", "lp", "annotate", "anno", "gout", "graphics")
DATA_SET_OPTIONS = ("outest", "outsscp")
ESSENTIAL_OPTIONS = ("selection", "noint", "ridge", "pcomit")  # omitting one would change the estimates
UNMET_PRECONDITION_CODE = "unmet_precondition"

type ImportNotes = list[tuple[SourceLocation, str]]  # what a job omits
type OptionValue = Token | str | list[Token | str] | None


@dataclass
class RequestedOptions:
    """What the PROC statement or one MODEL requests."""

    options: dict[str, RequestedValue] = field(default_factory=dict)
    written: dict[str, tuple[str, OptionValue]] = field(default_factory=dict)  # each alias and value, as in the program
    plots: dict[str, RequestedValue] = field(default_factory=dict)
    data_sets: dict[str, DataSetName] = field(default_factory=dict)  # of DATA_SET_OPTIONS

    def copy(self) -> RequestedOptions:
        """Return a copy that can be changed independently."""
        return RequestedOptions(dict(self.options), dict(self.written), dict(self.plots), dict(self.data_sets))

    def add(self, name: Token, value: OptionValue = None) -> None:
        """Request the job option `name`. Raise JobError if `value` is not valid for it."""
        entry = OPTIONS_BY_ALIAS[name.key]
        location = SourceLocation(name.location.file, name.location.line, name.text.upper())
        if value is None and entry.bare_value is None:
            raise JobError(location, f"this option needs a value: {entry.validator.description}.")
        parsed = entry.bare_value
        if value is not None:
            texts = list(map(_get_text, value)) if isinstance(value, list) else _get_text(value)
            try:
                parsed = entry.validator.read(yaml_loader.from_python(texts, location), JobContext({}, Path()))
            except JobError as error:
                raise JobError(location, error.problem) from None
        self.options[entry.name] = RequestedValue(parsed, location)
        self.written[entry.name] = name.key, value

    def parse_option(self, statement: Statement, notes: ImportNotes) -> None:
        """Consume one option."""
        name = statement.consume(TokenType.WORD)
        if name.key in LEGACY_GRAPHICS_OPTIONS:
            notes.append((name.location, f"{name.text.upper()} is left out, as it belongs to SAS's older graphics."))
            if statement.accept("="):
                statement.skip_value()
        elif name.key not in SAS_OPTIONS:
            raise JobError(name.location, f"unknown option '{name.text}'. {suggest_choice(name.text, SAS_OPTIONS)}")
        elif name.key in DATA_SET_OPTIONS:
            statement.expect("=")
            self.data_sets[name.key] = DataSetName.parse(statement)
            self.add(name)
        elif statement.accept("("):
            self.add(name, statement.consume(TokenType.WORD).key)
            statement.expect(")")
        else:
            self.add(name, _parse_value(name.key, statement) if statement.accept("=") else None)

    def parse_plots(self, statement: Statement, notes: ImportNotes) -> None:
        """Consume PLOTS(global options)=(requests)."""
        location, is_only = statement.consume().location, False
        omitted: list[str] = []
        if statement.accept("("):
            while not statement.accept(")"):
                if (word := statement.consume().key) == "only":
                    is_only = True
                else:
                    omitted.append(word)
                if statement.peek_matches("=", "("):
                    statement.accept("=")
                    statement.skip_value()
        requests = _parse_plot_requests(statement, omitted) if statement.accept("=") else []
        omitted += [request for request in requests if request not in PLOT_NAMES_BY_ALIAS]
        names = [PLOT_NAMES_BY_ALIAS[request] for request in requests if request in PLOT_NAMES_BY_ALIAS]
        if blanket_names := [name for name in names if name in ("none", "all")]:
            names = blanket_names[:1]
        elif names and not is_only:
            names.insert(0, "default")
        self.plots = {name: RequestedValue(True, SourceLocation(location.file, location.line)) for name in names}
        if omitted:
            notes.append((location, f"PLOTS omits {', '.join(omitted)}."))


def _parse_plot_requests(statement: Statement, omitted: list[str]) -> list[str]:
    requests: list[str] = []
    is_list = statement.accept("(")
    while not (statement.accept(")") if is_list else requests):
        requests.append(statement.consume(TokenType.WORD).key)
        if statement.peek_matches("("):
            omitted.append(f"the settings of {requests[-1]}")
            statement.skip_value()
    return requests


def _get_text(value: Token | str) -> str:
    return value if isinstance(value, str) else value.text.replace("${", "$${")


def _normalize_value(token: Token) -> str:
    return f"0{token.text}" if token.text.startswith(".") else token.text.casefold()


def _parse_value(name: str, statement: Statement) -> OptionValue:
    items: list[Token | str] = []
    if name == "groupnames":
        while statement.peek().type is TokenType.TEXT:
            items.append(statement.consume())
        return items
    if name not in ("ridge", "pcomit"):
        token = statement.consume(TokenType.WORD, TokenType.NUMBER)
        return token if token.template and token.type is TokenType.NUMBER else _normalize_value(token)
    is_parenthesized = statement.accept("(")
    while statement.peek().type is TokenType.NUMBER:
        item = _normalize_value(statement.consume())
        while keyword := statement.accept("to", "by"):
            item += f" {keyword} {_normalize_value(statement.consume(TokenType.NUMBER))}"
        items.append(item)
        statement.accept(",")
    if is_parenthesized:
        statement.expect(")")
    texts = list(map(_get_text, items))
    return items if len(items) > 1 and any(" " in text for text in texts) else " ".join(texts)


def remove_inapplicable_options(
    shared: RequestedOptions, models: list[tuple[RequestedOptions, ModelTraits]], notes: ImportNotes
) -> None:
    """Remove each option and plot that its model cannot use: SAS ignores those, where a job would stop."""
    while True:
        requests = [OptionRequest("", requested.options, requested.plots, traits) for requested, traits in models]
        try:
            resolved = resolve_options(shared.options, shared.plots, requests, Log())
            break
        except JobError as error:
            if error.code != UNMET_PRECONDITION_CODE:
                raise
            for requested in (shared, *(requested for requested, _ in models)):
                for values in (requested.options, requested.plots):
                    for name in [name for name, value in values.items() if value.location is error.place]:
                        if name in ESSENTIAL_OPTIONS:
                            raise
                        del values[name]
            note = f"the {error.fields['subject']} needs {error.fields['requirement']}, and is left out."
            notes.append((SourceLocation(error.place.file, error.place.line), note))
    for name in shared.options.keys() & ESSENTIAL_OPTIONS:
        if not all(getattr(model.options, name) for model in resolved):
            raise JobError(shared.options[name].location, "one of the models cannot use it. Give that its own step.")
