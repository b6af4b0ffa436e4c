"""The command of each peer. One that is not installed has none, and its cells stay empty."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

BENCH_DIRECTORY = Path(__file__).parent
R_PACKAGES = {"panel": "fixest", "step": "leaps", "subsets": "leaps"}  # by task, beside data.table


def build_peer_command(peer, task, files):
    if peer == "statsmodels":
        return [sys.executable, BENCH_DIRECTORY / "statsmodels_peer.py", task, *files]
    if peer == "polars-ds" and importlib.util.find_spec("polars_ds"):
        return [sys.executable, BENCH_DIRECTORY / "polars_peer.py", task, *files]
    if peer == "PSPP" and shutil.which("pspp"):
        return ["pspp", "--output", f"peer.{task}", _write_pspp_syntax(files[0])]
    if peer == "R" and (rscript := _find_rscript(R_PACKAGES.get(task, "data.table"))):
        return [rscript, BENCH_DIRECTORY / "peer.R", task, *files]
    return None


def _find_rscript(package):
    """Debian has no fixest, so FIXEST_RSCRIPT can name another installation's Rscript."""
    rscript = os.environ.get("FIXEST_RSCRIPT", "Rscript") if package == "fixest" else "Rscript"
    command = [rscript, "-e", f"library(data.table); library({package})"]
    return rscript if shutil.which(rscript) and not subprocess.call(command, stderr=subprocess.DEVNULL) else None


def _write_pspp_syntax(data_path):
    variables = " ".join(f"{name} F16.0" for name in ("x1", "x2", "x3", "y", "g"))
    commands = [
        f"get data /type=txt /file='{data_path}' /firstcase=2 /delimiters=',' /variables={variables}",
        "sort cases by g",
        "split file by g",
        "regression /variables=x1 to x3 /dependent=y /statistics=r anova coeff ci",
    ]
    syntax_path = data_path.with_suffix(".sps")
    syntax_path.write_text("".join(f"{command}.\n" for command in commands))
    return syntax_path
