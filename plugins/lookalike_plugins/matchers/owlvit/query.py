"""From examples and words to the log-odds that each stored region is what they ask for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lookalike import (
    Arrays,
    Box,
    Brief,
    Bytes,
    Doubles,
    Floats,
    Ints,
    Quota,
    Rows,
    Specimen,
    Stored,
    Table,
    make_candidates,
    overlaps,
    ranks_within,
)
from lookalike_plugins.matchers.owlvit.regions import Regions, Space, directions, products, unit

_FITS = 0.5  # the least IoU of a region that stands for a box
_FIT, _SOFTNESS = 0.5, 0.02  # in units of objectness: the worth of IoU, and what counts as a tie
_MOST_RUNS = 8  # of the network, for the positives of one query, and again for its negatives
_OBJECTNESS, _AN_OBJECT = 0.5, -0.1
_EVEN_COSINE, _COSINE_SLOPE = 0.6, 11.0
_EVEN_LOGIT, _LOGIT_SLOPE = -1.2, 1.9
_HOPELESS = -6.0  # log-odds below which negatives are not consulted


def _weights(boxes: Floats, objectness: Floats, box: Box) -> Floats | None:
    """Return how far each region stands for a box, or None if none does."""
    fits = overlaps(box, boxes)[0]
    if not len(fits) or fits.max() < _FITS:
        return None
    merits = np.where(fits >= max(_FITS, 0.6 * fits.max()), objectness + _FIT * fits, -np.inf)
    return np.asarray(np.exp((merits - merits.max()) / _SOFTNESS), np.float32)


def _from_rows(stored: Stored, gains: Floats) -> Floats | None:
    weights = _weights(stored.rows["box"], stored.rows["objectness"], stored.box)
    return None if weights is None else unit(weights @ directions(stored.rows, gains))


@dataclass(frozen=True, eq=False)
class Plan:
    """One query. Examples are whitened directions, (n, channels)."""

    gains: Floats
    positives: Floats
    negatives: Floats
    words: tuple[Floats, float] | None
    """Weights and a bias, which give their cosine with a region from its standard vector."""
    vocabulary: Arrays = field(default_factory=dict)
    """What `screening` needs of it."""

    def expanded(self, hits: Sequence[Stored], weights: Doubles) -> "Plan | None":
        """Query expansion: add the hits to the examples. Words gain nothing by it."""
        if self.words is not None:
            return None
        found = zip((_from_rows(hit, self.gains) for hit in hits), weights.tolist(), strict=True)
        more = [weight * direction for direction, weight in found if direction is not None]
        return replace(self, positives=np.vstack([self.positives, *more]))

    def log_odds(self, columns: Arrays) -> Floats:
        """Return each row's score: the mean of what the examples and the words say."""
        opinions, cosines = [], np.zeros(len(columns["step"]), np.float32)
        if len(self.positives):
            cosines = self._cosines(columns, unit(self.positives.sum(axis=0, keepdims=True)))[0]
            doubt = _OBJECTNESS * np.minimum(columns["objectness"] - _AN_OBJECT, 0)
            opinions.append(_COSINE_SLOPE * (cosines + doubt - _EVEN_COSINE))
        if self.words is not None:
            alike = products(columns, self.words[0][np.newaxis])[0] + self.words[1]
            logits = (alike + columns["shift"]) * columns["scale"]
            opinions.append(_LOGIT_SLOPE * (logits - _EVEN_LOGIT))
        scores: Floats = np.mean(opinions, axis=0)
        if len(self.negatives):
            at = np.flatnonzero(scores > _HOPELESS)
            wrong = self._cosines({k: v[at] for k, v in columns.items()}, self.negatives).max(
                axis=0
            )
            excess = np.maximum(wrong - np.maximum(cosines[at], _EVEN_COSINE), 0)
            scores[at] = np.maximum(scores[at] - 2 * _COSINE_SLOPE * excess, _HOPELESS)
        return scores

    def linear(self, length: float, objectness: Floats, shifts: Floats) -> tuple[Floats, Floats]:
        """Return `log_odds`, but for a constant and a factor, as weights and offsets.

        They are for standard vectors of this whitened length, the usual scale, and no negatives.
        """
        weights, offsets = np.zeros_like(self.gains), np.zeros_like(objectness + shifts)
        if len(self.positives):
            weights += _COSINE_SLOPE * unit(self.positives.sum(axis=0)) * self.gains / length
            offsets += _COSINE_SLOPE * _OBJECTNESS * np.minimum(objectness - _AN_OBJECT, 0)
        if self.words is not None:
            slope = _LOGIT_SLOPE * self.vocabulary["usual_scale"]
            weights += slope * self.words[0]
            offsets += slope * shifts
        return weights, offsets

    def _cosines(self, columns: Arrays, wanted: Floats) -> Floats:
        return np.asarray(products(columns, wanted * self.gains) / (columns["length"] + 1e-12))

    def propose(self, rows: Rows, pictures: Ints, quota: Quota) -> Table:
        """Return candidates, as `Matcher.propose` does."""
        columns, owners = dict(rows.columns), rows.pictures.astype(np.int64)
        if len(pictures) < len(rows.sizes):
            at = np.flatnonzero(np.isin(owners, pictures))
            columns, owners = {name: column[at] for name, column in columns.items()}, owners[at]
        scores, bests = self.log_odds(columns), np.full(len(rows.sizes), -np.inf, np.float32)
        np.maximum.at(bests, owners, scores)
        last = np.sort(bests)[-min(quota.total, len(bests))]
        kept = np.flatnonzero(bests[owners] >= last)
        kept = kept[np.argsort(-scores[kept], kind="stable")]
        kept = kept[ranks_within(owners[kept]) < quota.per_picture]
        boxes = columns["box"][kept] * np.tile(rows.sizes[owners[kept]], 2)
        poses = np.zeros((len(kept), 2, 3))
        poses[:, :, 2], poses[:, [0, 1], [0, 1]] = boxes[:, :2], boxes[:, 2:]
        return make_candidates(owners[kept], poses, scores[kept])


def plan_for(
    brief: Brief, words: Floats | None, network: Callable[[Bytes], Regions], vocabulary: Arrays
) -> Plan | None:
    """Return a plan, or None if the network sees no object in any example.

    words : the embedding of the brief's text
    """
    space = Space(vocabulary)

    def seen(specimen: Specimen) -> Floats | None:
        pixels, box = specimen.cutout()
        regions, box = network(pixels), box.scaled(1 / pixels.shape[1], 1 / pixels.shape[0])
        weights = _weights(regions.boxes, regions.objectness(space.background), box)
        if weights is None:
            return None
        return unit(space.standard(unit(weights @ regions.embeddings)) * space.gains)

    def examples(specimens: Sequence[Specimen], *, needed: bool) -> Floats:
        """An indexed box that no stored region fits is run only if there is nothing else."""
        stored = [each.stored() for each in specimens]
        found = [_from_rows(each, space.gains) for each in stored if each]
        unseen = [each for each, rows in zip(specimens, stored, strict=True) if not rows]
        found += map(seen, unseen[:_MOST_RUNS])
        if needed and not unseen and all(each is None for each in found):
            found.append(seen(specimens[0]))
        usable = [each for each in found if each is not None]
        return np.array(usable, np.float32).reshape(-1, len(space.gains))

    positives = examples(brief.positives, needed=words is None)
    if words is None and not len(positives):
        return None
    read = None if words is None else (space.weights_for(words), float(words @ space.mean))
    return Plan(space.gains, positives, examples(brief.negatives, needed=False), read, vocabulary)
