"""Packages as pip leaves them."""


def record_package(site, package, module):
    """Write the record of an installed package whose `lookalike` entry point is a module."""
    record = site / f"{package.replace('-', '_')}-1.dist-info"
    record.mkdir(exist_ok=True)
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
    (record / "entry_points.txt").write_text(f"[lookalike]\nplugins = {module}\n")
