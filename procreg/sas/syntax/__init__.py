"""SAS source text to statements and expression trees: macro expansion, the lexer and the parsers."""
