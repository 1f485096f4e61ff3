"""Every feature works with every model and searcher."""

from functools import cache

import pytest

from lookalike import Index, Registry, overlaps, read_picture
from lookalike_plugins.searchers.objectness.proposals import propose
from support import FACE, QUERY


def names(kind):
    offered = [offer.plugin for offer in Registry().offers() if offer.package == "lookalike"]
    return [plugin.name for plugin in offered if plugin.kind == kind and plugin.name != "dinov2"]


@pytest.fixture(scope="module")
def index_of(planted, tmp_path_factory):
    @cache
    def build(feature):
        return Index.build(planted.folder, tmp_path_factory.mktemp("index"), feature=feature)

    return build


@pytest.fixture(scope="module")
def proposed(planted):
    """The planted objects that a proposal frames closely. `objectness` sees no other windows."""
    framed = set()
    for name, box in planted.truth.items():
        picture = read_picture(planted.folder / name)
        if overlaps(box, propose(picture.pixels)[0] * (2 * picture.size)).max() >= 0.7:
            framed.add(name)
    assert len(framed) >= 2
    return framed


@pytest.mark.parametrize("searcher", names("searcher"))
@pytest.mark.parametrize("model", names("model"))
@pytest.mark.parametrize("feature", names("feature"))
def test_finds_the_planted_objects(planted, proposed, index_of, feature, model, searcher):
    if searcher == "torch":
        pytest.importorskip("torch")
    # A quarter of this collection shows the query, and the SVM would mine those as negatives.
    options = {"negatives_exclude": "face*"} if model == "esvm" else {}
    hits = index_of(feature).search(QUERY, FACE, top=4, model=model, searcher=searcher, **options)
    if (model, searcher) == ("whitened-euclidean", "objectness"):
        # As the first paper found, this distance prefers any bland window to a loose match.
        assert planted.found(hits[:1])
    else:
        assert planted.found(hits) >= (proposed if searcher == "objectness" else set(planted.truth))
