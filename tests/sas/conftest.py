import itertools
from dataclasses import dataclass
from pathlib import Path

import pytest

import procreg
from procreg.job import yaml_loader
from procreg.log import Log
from procreg.sas import import_program


@dataclass
class ImportOutcome:
    paths: list[Path]
    errors: list
    log: Log

    @property
    def jobs(self):
        return [yaml_loader.load_file(path).to_builtin() for path in self.paths]

    @property
    def job(self):
        assert not self.errors, self.log.text
        (only,) = self.jobs
        return only

    def run_job(self, index=-1, **params):
        """Run one job, and return the result tables of its last step."""
        assert self.paths, self.log.text
        tables = procreg.analyze(self.paths[index], params=params, plots=False).tables
        return {
            name: table.filter(StepName="final") if "StepName" in table else table for name, table in tables.items()
        }


@pytest.fixture
def translate(tmp_path):
    """Import a program beside `files`, each time in a new directory. Other keywords are --data pairs."""
    directories = (tmp_path / f"case{number}" for number in itertools.count())

    def import_text(program, files=None, out=".", **data):
        directory = next(directories)
        for name, content in {"program.sas": program, **(files or {})}.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        log, data_paths = Log(), {name: str(directory / path) for name, path in data.items()}
        result = import_program(directory / "program.sas", data_paths, directory / out, log)
        return ImportOutcome(result.job_paths, result.errors, log)

    return import_text


@pytest.fixture
def compute_rows(translate):
    """Return the numeric variables `names` of a program's last data set, in order, as its job computes them.

    `late_files` are written after the import, which therefore does not know their columns.
    """

    def compute(program, names, files=None, late_files=None, **data):
        # DW makes the job keep SAS's order of rows.
        fit = f"data listed; set; response = 1; proc reg; id {names}; model response = / p dw;"
        outcome = translate(f"{program} {fit}", files, **data)
        assert not outcome.errors, outcome.log.text
        for name, content in (late_files or {}).items():
            outcome.paths[-1].with_name(name).write_text(content)
        table = outcome.run_job()["OutputStatistics"]
        columns = {column.casefold(): column for column in table.columns}
        rows = table.select(columns[name.casefold()] for name in names.split()).rows()
        return [tuple(None if cell in (None, ".") else float(cell) for cell in row) for row in rows]

    return compute
