"""index.html."""

import re
import shutil
import sys
from html import unescape
from urllib.parse import unquote

import pytest

from procreg.archive import index_pages
from procreg.archive.confirmations import record_confirmation
from procreg.archive.index import CACHE_DIRECTORY, MAX_INLINE_RUNS, update_index
from tests.support.archives import clone_run
from tests.support.commands import run_cli, run_job, write_job


def read_page(tmp_path):
    return (tmp_path / "out" / "index.html").read_text("utf-8")


def list_statuses(tmp_path):
    """Return each job's name and statuses, in the order of the page."""
    jobs = re.findall(r"<h2>(.*?)</h2>(.*?)</section>", read_page(tmp_path), re.DOTALL)
    return [(unescape(name), re.findall(r"<b>(.*?)</b>", rows)) for name, rows in jobs]


def test_a_job_whose_newest_run_failed_comes_first(tmp_path):
    run_job(write_job(tmp_path, "assay"))
    run_job(write_job(tmp_path, "yield"))
    run_job(write_job(tmp_path, "yield", model="y = z"))
    assert list_statuses(tmp_path) == [("yield", ["failed", "complete"]), ("assay", ["complete"])]
    assert "1 needs attention" in read_page(tmp_path)
    run_job(write_job(tmp_path, "yield"))
    assert list_statuses(tmp_path) == [("assay", ["complete"]), ("yield", ["complete", "failed", "complete"])]


def test_title_and_key_figures_are_shown_under_their_headers(tmp_path):
    run_job(write_job(tmp_path, extra_yaml="title: Assay <A>\n"))
    cells = re.findall(r"<span>(.*?)</span>", read_page(tmp_path))
    assert dict(zip(cells[:5], cells[5:], strict=True)) == {
        "Rows read": "5",
        "Rows used": "5",
        "Fits": "1",
        "R-square": "0.60000",
        "Root MSE": "0.89443",
    }
    assert "<p>Assay &lt;A&gt;</p>" in read_page(tmp_path)


def test_a_trend_plots_the_complete_runs_oldest_first(tmp_path):
    run = run_job(write_job(tmp_path)).run_directory
    clone_run(run, days_ago=3, key_figures={"R-square": 0.8})
    clone_run(run, days_ago=2, key_figures={"R-square": 0.7})
    clone_run(run, days_ago=1, key_figures={}, status="failed")
    update_index(tmp_path / "out")
    expected = 'R-square: 0.60000 to 0.80000 in the last 3 complete runs</title><polyline points="0,0 35,7 70,14"/>'
    assert expected in read_page(tmp_path)


def test_a_job_with_many_runs_lists_them_on_its_own_page(tmp_path):
    run = run_job(write_job(tmp_path)).run_directory
    runs = [run, *(clone_run(run, days_ago) for days_ago in range(1, MAX_INLINE_RUNS + 3))]
    update_index(tmp_path / "out")
    assert list_statuses(tmp_path) == [("job", ["complete"] * MAX_INLINE_RUNS)]
    job_page = tmp_path / "out" / re.search(rf'href="([^"]*)">All {len(runs)} runs', read_page(tmp_path))[1]
    base_url, *urls = re.findall(r'href="(.*?)"', job_page.read_text("utf-8"))
    reports = [(job_page.parent / base_url / url).resolve() for url in urls if url.endswith("report.html")]
    assert reports == [(run / "report.html").resolve() for run in runs]
    run_cli("prune", tmp_path / "out", "--keep-last", 2, "--apply")
    assert list_statuses(tmp_path) == [("job", ["complete"] * 2)]
    assert not job_page.exists()


def test_a_confirmation_is_shown_until_the_next_complete_run(tmp_path):
    job = write_job(tmp_path)
    record_confirmation(run_job(job).run_directory)
    update_index(tmp_path / "out")
    assert re.search(r"Last confirmed \d{4}-\d\d-\d\d \d\d:\d\d<", read_page(tmp_path))
    run_job(job)
    assert "Last confirmed" not in read_page(tmp_path)


def test_links_resolve_and_user_text_is_escaped(tmp_path):
    run_job(write_job(tmp_path, extra_yaml="name: 'a&b <i> #µ 100%'\n"))
    run_job(write_job(tmp_path, "bad", data="x,y\n1,2\n2,<script>\n"))
    urls = [unescape(url) for url in re.findall(r'href="(.*?)"', read_page(tmp_path))]
    assert len(urls) == 5
    assert all((tmp_path / "out" / unquote(url)).exists() and not set(url) & set("#?:") for url in urls)
    assert "&lt;script&gt;" in read_page(tmp_path)
    assert "<script>" not in read_page(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject such names")
def test_a_job_name_that_is_not_utf_8_is_linked_by_its_bytes(tmp_path):
    assert run_job(write_job(tmp_path).rename(tmp_path / "caf\udce9.yaml"), "--quiet").status == 0
    assert 'href="caf%E9/' in read_page(tmp_path)
    assert run_cli("history", tmp_path / "out/caf\udce9", "--table", "NObs").status == 0


def test_deleted_copied_and_damaged_runs_are_followed(tmp_path):
    deleted_run, kept_run = (run_job(write_job(tmp_path, name)).run_directory for name in ("deleted", "kept"))
    shutil.rmtree(deleted_run.parent)
    copied_run = shutil.copytree(kept_run, tmp_path / "out" / "copied" / kept_run.name)
    for file in [copied_run / "manifest.json", *(tmp_path / "out" / CACHE_DIRECTORY).iterdir()]:
        file.write_text("{")
    update_index(tmp_path / "out")
    assert list_statuses(tmp_path) == [("copied", ["damaged"]), ("kept", ["complete"])]
    shutil.copy(kept_run / "manifest.json", copied_run)
    update_index(tmp_path / "out")
    assert list_statuses(tmp_path) == [("copied", ["complete"]), ("kept", ["complete"])]


@pytest.mark.parametrize("fields", [{"key_figures": {"R-square": "high"}}, {"title": 7}, {"reports": None}])
def test_a_manifest_with_a_wrong_type_does_not_stop_the_index(tmp_path, fields):
    clone_run(run_job(write_job(tmp_path)).run_directory, days_ago=1, **fields)
    update_index(tmp_path / "out")
    assert list_statuses(tmp_path) == [("job", ["complete", "damaged"])]


def test_only_new_manifests_are_read(tmp_path, monkeypatch):
    job, read_runs, read_manifest = write_job(tmp_path), [], index_pages.read_manifest
    run_job(job)
    monkeypatch.setattr(index_pages, "read_manifest", lambda run: read_runs.append(run) or read_manifest(run))
    assert [run_job(job).run_directory] == read_runs


def test_a_foreign_page_is_not_overwritten(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "index.html").write_text("Our team's page")
    result = run_job(write_job(tmp_path))
    assert (result.status, read_page(tmp_path)) == (2, "Our team's page")
    assert "procreg did not write this page" in result.stderr
