import os
import uuid
from pathlib import Path

import pytest
lazy import sqlalchemy

from procreg.data.readers import text_chunks


@pytest.fixture
def csv(tmp_path):
    """Return a function that writes text or bytes to a file and returns its `data` key."""

    def write_file(content, name="data.csv", **keys):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return {"path": str(path), **keys}

    return write_file


@pytest.fixture
def small_chunks(monkeypatch):
    """Split a file of a few hundred rows into many chunks, like a large one."""
    monkeypatch.setattr(text_chunks, "READ_BUFFER_BYTES", 200)
    monkeypatch.setattr(text_chunks, "CHUNK_BYTES", 700)


@pytest.fixture
def shared_data():
    directory = Path(__file__).parents[3] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the shared data is not here")
    return directory


@pytest.fixture
def postgres_url():
    if not (url := os.environ.get("PROCREG_TEST_POSTGRES")):
        pytest.skip("PROCREG_TEST_POSTGRES holds no URL")
    return url


@pytest.fixture
def postgres(postgres_url):
    """A connection whose tables go to a schema of their own, and a URL that sees them."""
    schema = f"test_{uuid.uuid4().hex}"
    url = sqlalchemy.make_url(postgres_url).update_query_dict({"options": f"-csearch_path={schema}"})
    engine = sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        connection.exec_driver_sql(f"create schema {schema}")
        yield connection, url.render_as_string(hide_password=False)
        connection.exec_driver_sql(f"drop schema {schema} cascade")
