"""Escapes text for LaTeX, so that it compiles under any engine and font encoding."""

import re
import unicodedata

from procreg.render.text_metrics import sanitize_text

UNICODE_MACRO = r"\procregchar"
# XeTeX and LuaTeX take any character. pdfTeX stops at one that no package has set up, so it gets the code point.
UNICODE_MACRO_DEFINITION = (
    rf"\providecommand{{{UNICODE_MACRO}}}[2]{{\ifdefined\Umathchar#1\else"
    r"\ifcsname u8:\detokenize{#1}\endcsname#1\else[U+#2]\fi\fi}"
    "\n"
)
GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
MATH_SYMBOLS = {
    **dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", (f"\\{name}" for name in GREEK_NAMES.split()), strict=True)),
    **{"<": "<", ">": ">", "|": "|", "≤": r"\le", "≥": r"\ge", "≠": r"\ne", "−": "-", "×": r"\times", "√": r"\surd"},
    **{"µ": r"\mu", "°": r"^\circ", "¹": "^1", "²": "^2", "³": "^3", "«": r"\ll", "»": r"\gg"},
}
REPLACEMENTS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"${symbol}$" for character, symbol in MATH_SYMBOLS.items()},
    # Braces keep these from being read as an argument of the \\ that ends the previous row.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "\n": " ",
}
T1_ONLY_LETTERS = "ÐðÞþĐđŊŋĄąĘęĮįŲų\u201a\u201e\u2039\u203a"


def escape_latex(text: str) -> str:
    """Return LaTeX that prints `text` literally."""
    escaped = "".join(map(_escape_character, unicodedata.normalize("NFC", sanitize_text(text))))
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would become a dash


def _escape_character(character: str) -> str:
    if character in REPLACEMENTS:
        return REPLACEMENTS[character]
    if character in T1_ONLY_LETTERS:  # the default encoding, OT1, lacks them
        return rf"{{\ifdefined\Umathchar\else\fontencoding{{T1}}\selectfont\fi {character}}}"
    return character if ord(character) <= 0xFF else f"{UNICODE_MACRO}{{{character}}}{{{ord(character):04X}}}"
