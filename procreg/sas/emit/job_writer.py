"""Write a program's jobs, and its data lines, as new files."""

import csv
import io
import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from procreg.errors import JobError, MachineError, SourceLocation
from procreg.job import yaml_loader
from procreg.job.load import load_job
from procreg.job.reference import get_schema_path
from procreg.log import Log
from procreg.sas.emit.job_builder import TranslatedJob, build_job
from procreg.sas.program import Regression, describe_omission
from procreg.sas.steps.library import normalize_data_set_name
from procreg.sas.steps.sources import InputFile

COMMENT_WIDTH = 100
MAX_STEM_LENGTH = 40
SECTION_KEYS = ("data", "model", "models", "steps")  # a blank line precedes each


@dataclass
class JobWriter:
    """Writes into `output_directory`, and never replaces a file."""

    program_path: Path
    output_directory: Path
    log: Log
    data_file_names: dict[InputFile, str] = field(default_factory=dict)
    written_files: set[InputFile] = field(default_factory=set)

    def write_job(self, regression: Regression, file_name: str) -> Path:
        """Write the job for `regression` and the data lines that it reads, and return the job's path."""
        location, path = regression.step.location, self.output_directory / file_name
        try:
            job = build_job(regression, self._name_data_file)
        except RecursionError:
            raise JobError(location, "its data comes through too many steps. Supply some with --data.") from None
        except JobError as error:
            raise JobError(error.place, f"{error.problem} {describe_omission(location)}") from None
        body = "".join(
            "\n" * (key in SECTION_KEYS and index > 0) + yaml_loader.to_yaml({key: value})
            for index, (key, value) in enumerate(job.keys.items())
        )
        try:
            load_job(yaml_loader.parse_text(body, file_name).to_builtin())
        except JobError as error:
            key_path = error.place.key_path or "model"
            raise JobError(location, f"the job's `{key_path}` would be invalid: {error.problem}") from None
        content = f"{self._format_comments(job)}\n{body}".encode(errors="replace")
        is_up_to_date = path.is_file() and path.read_bytes() == content  # from an earlier import of the program
        if not is_up_to_date and path.exists(follow_symlinks=False):
            raise JobError(location, f"{path} exists already, and is left as it is. Move it, or give another --out.")
        for file in job.files:
            if file.rows is not None and file not in self.written_files:
                self._write_rows(self.output_directory / self._name_data_file(file), file.rows, location)
                self.written_files.add(file)
        if not is_up_to_date:
            self._create_file(path, content)
        for note_location, note in job.notes:
            self.log.note(f"{note_location}: {note}")
        for file in (file for file in job.files if file.read_error):
            self.log.warn(
                f"{path}: {file.read_error} Correct `data` in the job, or import again with --data NAME=PATH."
            )
        return path

    def _format_comments(self, job: TranslatedJob) -> str:
        ranges_by_file: dict[str, list[str]] = {}
        for file, first, last in sorted(
            {(span.location.file, span.location.line or 1, span.last_line) for span in job.spans}
        ):
            ranges_by_file.setdefault(Path(file).name, []).append(str(first) if first >= last else f"{first}-{last}")
        origins = "; ".join(f"{name}, lines {', '.join(ranges)}" for name, ranges in ranges_by_file.items())
        texts = [f"Translated from {origins}.", *(f"Line {location.line}: {note}" for location, note in job.notes)]
        printable_texts = (
            "".join(character if character.isprintable() else "?" for character in text) for text in texts
        )
        lines = [line for text in printable_texts for line in textwrap.wrap(text, COMMENT_WIDTH)]
        return "".join(f"# {line}\n" for line in [f"yaml-language-server: $schema={get_schema_path()}", *lines])

    def _name_data_file(self, file: InputFile) -> str:
        if file not in self.data_file_names:
            data_set_name = re.sub(r"[^a-z0-9_]", "-", normalize_data_set_name(file.name))[:MAX_STEM_LENGTH]
            stem = f"{self.program_path.stem}-{data_set_name}"
            is_taken = f"{stem}.csv" in self.data_file_names.values()
            self.data_file_names[file] = f"{stem}-{len(self.data_file_names) + 1}.csv" if is_taken else f"{stem}.csv"
        return self.data_file_names[file]

    def _write_rows(self, path: Path, rows: list[list[str]], location: SourceLocation) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        content = text.getvalue().encode()
        if not path.exists(follow_symlinks=False):
            self._create_file(path, content)
            self.log.note(f"{location}: the data lines are in {path}.")
        elif not path.is_file() or path.read_bytes() != content:
            raise JobError(location, f"{path} exists already, with other data. Move it, or give another --out.")

    def _create_file(self, path: Path, content: bytes) -> None:
        try:
            self.output_directory.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(content)
        except FileExistsError, NotADirectoryError:
            message = "a file is in the way of this path. Move it, or give another --out."
            raise JobError(SourceLocation(str(path)), message) from None
        except OSError as error:
            raise MachineError(f"{path}: cannot be written: {error.strerror}. Give another --out.") from None
