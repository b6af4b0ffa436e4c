"""Write small jobs, run the command on them in this process or a subprocess, and read the runs."""

import io
import json
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from procreg.archive import layout
from procreg.archive.staging import STAGING_PREFIX
from procreg.cli.main import execute_command

# y = x gives intercept 2.2, slope 0.6, Root MSE 0.89443 and R-square 0.6.
SAMPLE_CSV = "x,y\n1,2\n2,4\n3,5\n4,4\n5,5\n"
FAST_OPTIONS = ("--formats", "html", "--no-plots")
COMMAND = (sys.executable, "-m", "procreg")
TIMEOUT_SECONDS = 180


@dataclass
class CommandResult:
    status: int
    stdout: str
    stderr: str

    @property
    def run_directory(self):
        assert self.stdout.strip(), self.stderr  # Path("") is the working directory, which a test may then delete
        return Path(self.stdout.strip())


def write_job(directory, name="job", extra_yaml="", data=SAMPLE_CSV, model="y = x"):
    """Write `name`.yaml and its data file, and return the job's path."""
    directory.mkdir(exist_ok=True)
    (directory / f"{name}.csv").write_text(data, encoding="utf-8")
    (directory / f"{name}.yaml").write_text(f"data: {name}.csv\nmodel: {model}\n{extra_yaml}", encoding="utf-8")
    return directory / f"{name}.yaml"


def run_cli(*arguments):
    """Execute a command line in this process."""
    stdout, stderr = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", errors="surrogateescape"), io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            status = execute_command([str(argument) for argument in arguments])
        except SystemExit as exit_request:
            status = exit_request.code
    stdout.seek(0)
    return CommandResult(status, stdout.read(), stderr.getvalue())


def run_job(job, *options):
    """Run `job` in this process, into the directory `out` beside it."""
    return run_cli("run", job, "--out", job.parent / "out", *FAST_OPTIONS, *options)


def start_cli(*arguments, env=None, **popen_options):
    """Start the command in a subprocess with its own process group."""
    popen_options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True} | popen_options
    return subprocess.Popen([*COMMAND, *map(str, arguments)], env=env, text=True, **popen_options)


def wait_for_exit(process):
    stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    return CommandResult(process.returncode, stdout, stderr)


def wait_until(condition):
    """Call `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return value


def read_manifest_json(run_directory):
    return json.loads((run_directory / "manifest.json").read_bytes())


def read_results_json(run_directory):
    return json.loads((run_directory / "results.json").read_bytes())["tables"]


def read_files(directory):
    """Return the contents of every file below `directory`, by relative POSIX path."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def list_staging_directories(output_directory):
    return list((output_directory / layout.PRIVATE).glob(f"{STAGING_PREFIX}*"))
