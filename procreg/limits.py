"""Limits on a job. All are far above real use, and are checked before the work that they bound."""

MAX_JOB_CHARACTERS = 2_000_000
MAX_YAML_DEPTH = 30
MAX_YAML_VALUES = 500_000  # with every alias expanded
MAX_EXTENDS_DEPTH = 10
MAX_BASE_FILES = 100  # that one job extends, each counted as often as it is named
MAX_MATRIX_COMBINATIONS = 10_000
MAX_STEPS = 100
MAX_VARIABLES = 5_000
MAX_MODELS = 1_000
MAX_LIST_VALUES = 1_000
MAX_EXPRESSION_DEPTH = 100
MAX_EXPRESSION_TOKENS = 20_000
MAX_NAME_BYTES = 200
MAX_SPEC_PARAMETERS = 100  # White's test has a term for each product of two
MAX_PREDICTIONS = 20_000_000
