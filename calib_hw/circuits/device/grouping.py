"""Which qubits or pairs may be measured at the same time without shifting each other."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product

import rustworkx

from calib_hw.data.signal import Target


def apart(targets: Sequence[Target], couplers: Iterable[tuple[int, int]]) -> tuple[tuple[int, ...], ...]:
    """Few groups of positions in ``targets``, within which no two share a qubit or are joined by a coupler.

    The first group holds the first target.
    """
    using = defaultdict(list)
    for position, target in enumerate(targets):
        for qubit in target:
            using[qubit].append(position)
    clashes = rustworkx.PyGraph(multigraph=False)
    clashes.add_nodes_from(range(len(targets)))
    for a, b in [*couplers, *((qubit, qubit) for qubit in using)]:
        clashes.add_edges_from_no_data([(j, k) for j, k in product(using[a], using[b]) if j != k])
    # Colouring the most constrained node first needs only two colours for the qubits of IBM's lattices.
    colour = rustworkx.graph_greedy_color(clashes, strategy=rustworkx.ColoringStrategy.Saturation)
    return tuple(
        tuple(k for k in sorted(colour) if colour[k] == each)
        for each in dict.fromkeys(map(colour.get, sorted(colour)))
    )
