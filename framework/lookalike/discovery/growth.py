"""From a seed to a motif: find how far the thing extends, and search for its copies."""

import math

import numpy as np

from lookalike.compute.suppression import ranks_within
from lookalike.core.arrays import Doubles, Table
from lookalike.core.boxes import Box, overlaps
from lookalike.core.candidates import CANDIDATE, mapped, picture_keys, poses_of, set_poses
from lookalike.core.queries import Example, Query
from lookalike.discovery.collection import Collection
from lookalike.discovery.extent import OUTLINE_POINTS, box_pose, enclosing, extent_of, view
from lookalike.discovery.motifs import FIRM
from lookalike.discovery.seeds import Seed
from lookalike.interfaces.searcher import Quota
from lookalike.search.candidates import best_first, in_pictures, separate
from lookalike.search.lookup import POSES, LookupRoute
from lookalike.search.refinement import Chain
from lookalike.search.settings import MOST_PER_IMAGE

COPY = np.dtype(
    [
        ("motif", np.int64),
        ("picture", np.int64),
        ("box", np.float64, (4,)),
        ("pose", np.float64, (3, 3)),  # from shares of the motif's own rectangle
        ("outline", np.float32, (OUTLINE_POINTS, 2)),  # in those shares
        ("score", np.float64),
        ("support", np.float64),
        ("verified", np.bool_),
    ]
)
_ROUNDS, _WITNESSES, _SETTLED = 2, 7, 0.7
"""A thing is sought again if so many of its copies show an extent that overlaps the first less."""
_FITS = 10.0  # the score of a pose that is surely no accident
_THUMBNAIL, _TINT, _TINTED = 32, 6, 0.25
"""In a photograph, so much of a thumbnail lies so many levels off its principal line of colours."""
_FEW, _PROMISING = 3, 2.0
"""For a thing that is linked in so few pictures, only those with such a proposal are examined."""
_QUERY_SIDE, _SURROUNDINGS = 400, 0.2
_SMALLEST = 16  # pixels along a motif's shorter side
_LETTER = 0.03  # of its picture's mean side. What is shorter needs a sure seed.
_SURE = 20  # the support of a seed that need not first be tried on its own pictures
_IN_A_PICTURE, _SPARE_PICTURES = 3, 12
"""What is sought at first. Each is quadrupled while it is nearly all found."""


def grow(collection: Collection, seed: Seed) -> Table:
    """Return the copies of the thing at a seed, the clearest first, or none if it is nothing."""
    copies = np.zeros(0, COPY)
    extent = extent_of(collection, seed.pictures, seed.maps, seed.box)
    for _ in range(_ROUNDS):
        if extent is None:
            return copies[:0]
        picture = seed.pictures[extent.copy]
        found = _search(collection, seed, picture, extent.pose, _SURROUNDINGS)
        if len(found) and found["support"][0] < FIRM * found["support"].max():
            # Print all round it has let something plainer pass for a cleaner copy of the query.
            found = _search(collection, seed, picture, extent.pose, 0)
        copies, searched = _as_copies(collection, found, extent.outline), extent
        sure = copies[copies["verified"]]
        sure = sure[ranks_within(sure["picture"]) == 0][:_WITNESSES]
        if len(sure) < 3 or sure["picture"][0] != picture:
            break
        # The copies now have exact poses, and there may be more of them.
        box = Box(0, 0, *np.hypot(*extent.pose[:2, :2]))
        maps = sure["pose"] @ np.linalg.inv(box_pose(box))
        seed = Seed(sure["picture"].tolist(), maps, box, len(copies), math.inf)
        if extent := extent_of(collection, seed.pictures, seed.maps, box):
            back = np.linalg.inv(sure["pose"][extent.copy]) @ extent.pose
            outline = mapped(back[:2], extent.outline)
            if overlaps(enclosing(outline), enclosing(searched.outline))[0, 0] > _SETTLED:
                return _as_copies(collection, found, outline)
    return copies


def _believed(collection: Collection, found: Table) -> Table:
    """Return the verified candidates, and in photographs those that come near it.

    There a thing may be curved, oblique or in glare. On paper, such a one is another stamp.
    """
    found = separate(best_first(found.compress(found["score"] >= _FITS)), MOST_PER_IMAGE)
    pictures = zip(found["verified"], collection.numbers(found).tolist(), strict=True)
    return found.compress([sure or _is_photograph(collection, at) for sure, at in pictures])


def _is_photograph(collection: Collection, picture: int) -> bool:
    """Return whether much of a picture has colours that are no mixture of one ink and paper."""
    whole = box_pose(Box(0, 0, *collection.sizes[picture]))
    if (pixels := view(collection, picture, whole, (_THUMBNAIL, _THUMBNAIL))) is None:
        return False
    colours = pixels[..., :3].reshape(-1, 3) - pixels[..., :3].mean(axis=(0, 1))
    across = np.linalg.eigh(colours.T @ colours)[1][:, :2]
    return bool(np.mean(np.linalg.norm(colours @ across, axis=1) > _TINT) > _TINTED)


def _as_copies(collection: Collection, found: Table, outline: Doubles) -> Table:
    found, copies = found.copy(), np.zeros(len(found), COPY)
    set_poses(found, poses_of(found), outline)
    copies["picture"], copies["pose"][:, :2], copies["pose"][:, 2, 2] = (
        collection.numbers(found),
        poses_of(found),
        1,
    )
    copies["outline"] = outline
    for name in ("box", "score", "support", "verified"):
        copies[name] = found[name]
    return copies


def _search(
    collection: Collection, seed: Seed, picture: int, pose: Doubles, surroundings: float
) -> Table:
    """Return the copies of what a pose shows of a picture."""
    sides, nothing = np.hypot(*pose[:2, :2]), np.zeros(0, CANDIDATE)
    is_letter = sides.max() < _LETTER * math.sqrt(collection.sizes[picture].prod())
    if sides.min() < _SMALLEST or (is_letter and seed.support < _SURE):
        return nothing
    sides *= min(_QUERY_SIDE / math.sqrt(sides.prod()), 1)
    margin = round(surroundings * math.sqrt(sides.prod()))
    box = Box(margin, margin, *sides.round().clip(1))
    around = box.grown(margin)
    to_picture = pose @ np.linalg.inv(box_pose(box)) @ box_pose(around)
    pixels = view(collection, picture, to_picture, (int(around.width), int(around.height)))
    if pixels is None:
        return nothing
    search, query = collection.search, Query([Example(pixels[..., :3], box)])
    if (prepared := next(search.prepare([query], on_error=lambda *_: None), None)) is None:
        return nothing
    chain, (route,) = Chain(search.refiners.joint, prepared.fitted[0].context), search.lookups

    def copies(route: LookupRoute, quota: Quota) -> Table:
        (proposals,) = route.propose(prepared.plans, [set()], quota)
        if seed.reach <= _FEW:  # most are a pair of pictures, and aligning is most of the work
            proposals = in_pictures(proposals, proposals[proposals["score"] > _PROMISING])
        return _believed(collection, chain(proposals, apart=True))

    others = collection.pictures[[each for each in seed.pictures if each != picture]]
    if seed.support < _SURE and not len(copies(route.within(others), Quota(POSES, len(others)))):
        return nothing
    each, pictures = _IN_A_PICTURE, 2 * seed.reach + _SPARE_PICTURES
    while True:
        found = copies(route, Quota(POSES * each, pictures))
        counts = np.unique(picture_keys(found)[found["verified"]], return_counts=True)[1]
        crowded, widespread = counts.max(initial=0) >= each, 4 * len(counts) >= 3 * pictures
        if not (crowded or widespread) or each > MOST_PER_IMAGE:
            return found
        each, pictures = each * (4 if crowded else 1), pictures * (4 if widespread else 1)
