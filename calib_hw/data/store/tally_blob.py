"""A tally as bytes: a zip of .npy arrays, whose checksums expose damage. Nothing is pickled."""

import io
import zipfile

import numpy as np
from scipy import sparse

from calib_hw.data.tally import Tally


def to_blob(tally: Tally) -> bytes:
    counts = tally.counts.sorted_indices()
    numbers = {"count": counts.data, "column": counts.indices, "row_start": counts.indptr}
    arrays = {name: array.astype(np.min_scalar_type(array.max(initial=0))) for name, array in numbers.items()}
    arrays["outcomes"] = np.strings.encode(tally.outcomes, "utf-8")
    buffer = io.BytesIO()
    # numpy.savez_compressed has no choice of level, and its default is five times slower.
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def from_blob(blob: bytes) -> Tally:
    with np.load(io.BytesIO(blob), allow_pickle=False) as arrays:
        outcomes = np.strings.decode(arrays["outcomes"], "utf-8")
        count, column, row_start = (
            arrays[name].astype(np.int64) for name in ("count", "column", "row_start")
        )
    counts = sparse.csr_array((count, column, row_start), shape=(len(row_start) - 1, len(outcomes)))
    counts.check_format()
    return Tally(outcomes, counts)
