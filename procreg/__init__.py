"""Linear regression from YAML job files, with listings like those of SAS PROC REG."""

from procreg.errors import DataError, ExitStatus, JobError, MachineError, ProcregError
from procreg.version import VERSION as __version__
lazy from procreg.api import Result, analyze, history, run

__all__ = [
    "DataError",
    "ExitStatus",
    "JobError",
    "MachineError",
    "ProcregError",
    "Result",
    "__version__",
    "analyze",
    "history",
    "run",
]
