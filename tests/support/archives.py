"""Edit and clone archived runs, keeping their checksums and directory names consistent."""

import json
import shutil
from datetime import UTC, datetime, timedelta

from procreg.archive.checksums import hash_file, write_checksums
from procreg.archive.layout import format_run_name
from procreg.archive.manifest import format_timestamp
from tests.support.commands import read_manifest_json


def rewrite_manifest(run_directory, **fields):
    """Replace `fields` in the manifest, rewrite the checksums, rename the run to match, and return its new path."""
    manifest = read_manifest_json(run_directory) | fields
    (run_directory / "manifest.json").write_text(json.dumps(manifest))
    write_checksums(run_directory)
    name = format_run_name(manifest["started"], hash_file(run_directory / "manifest.json"))
    return run_directory.rename(run_directory.with_name(name))


def clone_run(run_directory, days_ago, **fields):
    """Copy a run within its job directory, as if it had started `days_ago` days ago."""
    started = format_timestamp(datetime.now(UTC) - timedelta(days=days_ago))
    return rewrite_manifest(shutil.copytree(run_directory, run_directory.with_name("clone")), started=started, **fields)
