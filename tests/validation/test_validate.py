"""`procreg validate`."""

import base64
import hashlib
from fractions import Fraction

import polars as pl
import pytest
from packaging.requirements import Requirement
from scipy import stats

from procreg.stats.influence import RowStatistics
from procreg.validation import installation, qualification
from procreg.validation.exact import compute_f_tail, compute_t_quantile
from tests.support.commands import read_manifest_json, run_cli


@pytest.fixture
def package_directory(tmp_path, monkeypatch):
    """A distribution named sample-package, as an installer leaves it."""
    directory = tmp_path / "site-packages"
    (directory / "sample_package-1.0.dist-info").mkdir(parents=True)
    (directory / "sample_package-1.0.dist-info/METADATA").write_text("Name: sample-package\nVersion: 1.0\n")
    record = "sample_package-1.0.dist-info/RECORD,,\n"
    for name in ("first.py", "second.py"):
        (directory / name).write_bytes(name.encode())
        digest = base64.urlsafe_b64encode(hashlib.sha256(name.encode()).digest()).decode().rstrip("=")
        record += f"{name},sha256={digest},{len(name)}\n"
    (directory / "sample_package-1.0.dist-info/RECORD").write_text(record)
    monkeypatch.syspath_prepend(directory)
    return directory


@pytest.fixture
def validate_sample_package(tmp_path, package_directory, monkeypatch):
    """Run the command with the real statistics, and with sample-package as the whole installation."""
    monkeypatch.setattr(qualification, "check_installation", lambda: [installation.check_package("sample-package", [])])
    return lambda: run_cli("validate", "--out", tmp_path / "out", "--formats", "html")


def test_an_intact_installation_passes_as_a_run(tmp_path, validate_sample_package):
    result = validate_sample_package()
    assert result.status == 0, result.stderr
    statistics = pl.read_csv(result.run_directory / "tables/Statistics.csv")
    assert statistics["Family"].n_unique() >= 15
    assert statistics["RelativeError"].max() < 1e-9
    assert "PASS: procreg " in (result.run_directory / "report.html").read_text("utf-8")
    assert run_cli("verify", tmp_path / "out", "--rerun").status == 0
    assert result.run_directory.name in (tmp_path / "out/index.html").read_text("utf-8")


def test_a_broken_statistic_and_a_changed_file_fail(package_directory, validate_sample_package, monkeypatch):
    compute_cooks_d = RowStatistics.cooks_d.func
    monkeypatch.setattr(RowStatistics, "cooks_d", property(lambda self: compute_cooks_d(self) * (1 + 1e-7)))
    (package_directory / "first.py").write_text("edited")
    result = validate_sample_package()
    assert result.status == 3
    assert read_manifest_json(result.run_directory)["failed_checks"] == [
        "Installed packages",
        "Residuals and influence",
    ]
    assert "ERROR: sample-package: first.py has changed." in result.stderr
    assert "ERROR: OutputStatistics.CooksD in case" in result.stderr
    assert "FAIL: procreg " in (result.run_directory / "report.html").read_text("utf-8")


def test_a_missing_file_an_unsuitable_version_and_a_missing_package_are_named(package_directory):
    (package_directory / "second.py").unlink()
    assert installation.check_package("sample-package", [Requirement("sample-package>=2")]).failures == [
        "version 1.0 does not satisfy >=2",
        "second.py is missing",
    ]
    assert installation.check_package("absent-package", []).failures == ["the package is not installed"]


def test_indirect_dependencies_are_included_and_test_tools_are_not():
    names = installation.collect_requirements().keys()
    assert {"procreg", "numpy", "weasyprint", "tinycss2", "pillow"} <= names
    assert "pytest" not in names


@pytest.mark.parametrize(("numerator_df", "denominator_df"), [(1, 20), (2, 2), (3, 22)])
def test_the_exact_distributions_agree_with_scipy(numerator_df, denominator_df):
    for f_value in (Fraction(1, 8), Fraction(900)):
        expected = stats.f.sf(float(f_value), numerator_df, denominator_df)
        assert compute_f_tail(f_value, numerator_df, denominator_df) == pytest.approx(expected, rel=1e-12, abs=0)
    assert compute_t_quantile(0.05, denominator_df) == pytest.approx(stats.t.isf(0.025, denominator_df), rel=1e-12)
