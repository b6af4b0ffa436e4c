"""Advice for an unknown option. Many options differ by one character, so a near match may mean something else."""

from collections.abc import Collection
lazy from difflib import get_close_matches

MIN_SIMILARITY = 0.82
MAX_CODE_LENGTH = 4  # a name this short is an abbreviation, in which every letter counts
REFERENCE_HINT = "docs/reference.md lists the options."

# Names from SAS's other procedures, Stata and R, by the advice for them.
_FOREIGN_NAMES = {
    "In a regression, Type III sums of squares of single parameters equal Type II: use ss2.": "ss3 ss4",
    "For autocorrelation-consistent errors, write `neweywest: LAG`.": "hac nw newey kernel",
    "For fixed effects, write `absorb: VARIABLE`.": "fe fixed fixedeffects within areg",
    "For clustered errors, write `cluster: VARIABLE`.": "clustered clusters vce",
    "For heteroscedasticity-consistent errors, use hcc, and hccmethod for HC1 to HC3.": "robust hc hc0 hc1 hc2 hc3",
    "For confidence limits use clb (parameters), clm (the mean) or cli (a new value).": "cl ci clparm",
    "For a fit through the origin, use noint.": "noconstant nocons nointercept",
    "Rolling fits take the job key `window`.": "rolling window",
    "procreg has no corrected AIC. Its criteria include aic, sbc and bic.": "aicc",
}
ADVICE_BY_NAME = {name: advice for advice, names in _FOREIGN_NAMES.items() for name in names.split()}


def suggest_option(name: str, option_names: Collection[str]) -> str:
    """Return a sentence that corrects a typing error, or says what procreg calls another tool's option."""
    key = name.casefold()
    if key.isdigit():
        return "Write decimals with a point."
    if key in ADVICE_BY_NAME:
        return ADVICE_BY_NAME[key]
    transposed = [option for option in option_names if sorted(option) == sorted(key)]
    # A digit selects a variant, as in pcorr1 and pcorr2, so a match must have the same ones.
    candidates = [option for option in option_names if _get_digits(option) == _get_digits(key)]
    if len(key) <= MAX_CODE_LENGTH:
        candidates = [option for option in candidates if len(option) != len(key)]
    matches = transposed or get_close_matches(key, candidates, n=1, cutoff=MIN_SIMILARITY)
    return f"Did you mean '{matches[0]}'?" if matches else REFERENCE_HINT


def _get_digits(name: str) -> str:
    return "".join(filter(str.isdigit, name))
