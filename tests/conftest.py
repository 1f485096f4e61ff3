import pytest
from hypothesis import settings

from lookalike import Index
from support import Planted

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """Shared by all tests, so never changed."""
    return Planted.make(tmp_path_factory.mktemp("planted") / "pictures")


@pytest.fixture(scope="session")
def index(planted):
    """The index of `planted`. Shared by all tests, so never changed."""
    return Index.build(planted.folder, planted.folder.with_name("index.zarr"))
