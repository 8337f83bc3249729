"""The wander between the shards of a calibration, which may have been taken hours apart.

Its points are known, so each shard's rates follow from its residuals, even for two outcomes. Left in the
counts, they would pass for overdispersion and widen every interval, although an estimate infers its own
wander. So they are taken out before the overdispersion is measured.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from calib_hw.calibration.response.base import BaseResponse
from calib_hw.data.dataset import Dataset
from calib_hw.data.domain import Domain
from calib_hw.likelihood.model import Model
from calib_hw.likelihood.wander import LEAST_KEPT, Wander, WanderModel

# The chance that steady shards are taken to wander. Taking out noise would add to their differences in θ.
_LEVEL = 0.01
# That of a prior of ten usual widths, which settles the rates that a shard cannot show.
_LEAST_PRECISION = 0.01


def fit_shard_wander(
    data: Dataset, response: BaseResponse, domain: Domain, wander: Wander
) -> tuple[BaseResponse, Wander]:
    """The response without the wander of its shards, and ``wander`` widened wherever they show more.

    Each shard's rates x are fitted by weighted least squares, beside an offset of θ, which is no wander and
    stays in the counts. They count along those eigenvectors of their information on which the shards differ
    significantly. For s shards, a later job differs from their mean by (1 + 1/s) Var x.
    """
    data = data.measured()
    if (shards := len(data.shard_counts)) == 1:
        return response, wander
    model = Model(tuple(response.circuits.values()), domain)
    probabilities, scores = model.with_scores(data.theta)
    slopes = WanderModel(model, wander).slopes(probabilities)
    offsets = probabilities[:, :, None] * scores * domain.width
    design = np.dstack([offsets, slopes]).reshape(data.counts.size, -1)
    pooled = data.counts / np.maximum(response.circuit_totals(data.counts), 1)
    pulls, information = [], []
    for counts in data.shard_counts:
        shots = response.circuit_totals(counts)
        # One count is added, so that an outcome that is hardly ever seen does not decide the fit.
        readers = design.T / (probabilities + 1 / np.maximum(shots, 1)).ravel()
        normal = (readers * shots.ravel()) @ design
        unknowns = len(domain)
        mimicked = normal[unknowns:, :unknowns] @ np.linalg.pinv(normal[:unknowns, :unknowns])
        readers = readers[unknowns:] - mimicked @ readers[:unknowns]
        pulls.append(readers @ (counts - shots * pooled).ravel())
        information.append(normal[unknowns:, unknowns:] - mimicked @ normal[:unknowns, unknowns:])

    vectors = np.linalg.eigh(np.sum(information, axis=0))[1]
    precision = np.einsum("ka,skl,la->sa", vectors, information, vectors) + _LEAST_PRECISION
    fitted = pulls @ vectors / precision
    moved = chdtrc(shards - 1, (fitted**2 * precision).sum(axis=0)) < _LEVEL / len(vectors)
    if not moved.any():
        return response, wander

    # As in a one-way analysis of variance, where each shard counts by its precision.
    total = precision.sum(axis=0)
    variance = ((fitted**2 * precision).sum(axis=0) - (shards - 1)) / (
        total - (precision**2).sum(axis=0) / total
    )
    of_rates = (1 + 1 / shards) * vectors[:, moved] ** 2 @ variance[moved]
    if of_rates.max() > 1:
        wander = replace(wander, widening=tuple(np.sqrt(np.maximum(of_rates, 1)).tolist()))
    steadied = [
        np.rint(counts / np.maximum(1 + slopes @ rates / probabilities, LEAST_KEPT))
        for counts, rates in zip(data.shard_counts, fitted[:, moved] @ vectors[:, moved].T, strict=True)
    ]
    return response.refit(replace(data, shard_counts=np.array(steadied, dtype=np.int64))), wander
