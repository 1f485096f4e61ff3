"""Packages as pip leaves them, and the extra that the networks need."""

import importlib.util
import os

import pytest

needs_deep = pytest.mark.skipif(
    not importlib.util.find_spec("torch") and os.environ.get("CI") != "true",
    reason="needs the extra `deep`",
)


def record_package(site, package, module):
    """Write the record of an installed package whose `lookalike` entry point is a module."""
    record = site / f"{package.replace('-', '_')}-1.dist-info"
    record.mkdir(exist_ok=True)
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
    (record / "entry_points.txt").write_text(f"[lookalike]\nplugins = {module}\n")
