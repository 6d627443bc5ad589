"""The architectures as data, under the layer names that their papers use."""

from dataclasses import dataclass

ConnectionTable = tuple[tuple[int, ...], ...]
"""For each map or unit, the maps below that it reads."""


@dataclass(frozen=True)
class Stage:
    """A convolution and the halving of its maps, by pooling or by stride."""

    name: str
    pooling_name: str
    maps: int
    kernel: int = 5
    padding: int = 0
    table: ConnectionTable | None = None
    shared: bool = True
    copies: int = 1
    """Subsampling maps on each convolutional map."""


@dataclass(frozen=True)
class Hidden:
    name: str
    units: int
    table: ConnectionTable | None = None


@dataclass(frozen=True)
class Architecture:
    plane: int | None
    """The side of the input; None takes the images as they come."""
    stages: tuple[Stage, ...] = ()
    hidden: tuple[Hidden, ...] = ()


def _run(first: int, count: int, maps: int) -> tuple[int, ...]:
    return tuple((first + step) % maps for step in range(count))


# The 1989 paper says 8 of 12 maps and not which: these are Karpathy's blocks.
H2_TABLE: ConnectionTable = tuple(_run(4 * (m // 4), 8, 12) for m in range(12))

# Table 1 of the 1990 paper: the same pattern on each pair of H2 maps.
LENET1_TABLE: ConnectionTable = tuple(
    tuple(pair + m for m in maps)
    for pair in (0, 2)
    for maps in ((0,), (0, 1), (0, 1), (1,), (0, 1), (0, 1))
)

# Table I of the 1998 paper: runs of three, runs of four, split fours, then all six.
TABLE_I: ConnectionTable = (
    *(_run(m, 3, 6) for m in range(6)),
    *(_run(m, 4, 6) for m in range(6)),
    *(_run(m, 2, 6) + _run(m + 3, 2, 6) for m in range(3)),
    _run(0, 6, 6),
)

# Both are guesses, fitted to the paper's totals of 17,000 parameters and 260,000 connections.
LENET4_C3_TABLE: ConnectionTable = tuple(_run(m, 4 if m < 12 else 3, 8) for m in range(16))
LENET4_F5_TABLE: ConnectionTable = tuple(
    _run(unit, 5 if unit < 80 else 4, 16) for unit in range(120)
)

_NET4_H1 = Stage("H1", "P1", 2, kernel=3, padding=1)
_NET3_H2 = Stage("H2", "P2", 1, padding=2, shared=False)

ARCHITECTURES = {
    "net1": Architecture(16),
    "net2": Architecture(16, hidden=(Hidden("H1", 12),)),
    "net3": Architecture(16, (Stage("H1", "P1", 1, kernel=3, padding=1, shared=False), _NET3_H2)),
    "net4": Architecture(16, (_NET4_H1, _NET3_H2)),
    "net5": Architecture(16, (_NET4_H1, Stage("H2", "P2", 4, padding=2))),
    "lenet1989": Architecture(
        16,
        (Stage("H1", "P1", 12, padding=2), Stage("H2", "P2", 12, padding=2, table=H2_TABLE)),
        (Hidden("H3", 30),),
    ),
    "lenet1": Architecture(28, (Stage("H1", "H2", 4), Stage("H3", "H4", 12, table=LENET1_TABLE))),
    "lenet4": Architecture(
        32,
        (Stage("C1", "S2", 4, copies=2), Stage("C3", "S4", 16, table=LENET4_C3_TABLE)),
        (Hidden("F5", 120, LENET4_F5_TABLE),),
    ),
    "lenet5": Architecture(
        32,
        (Stage("C1", "S2", 6), Stage("C3", "S4", 16, table=TABLE_I)),
        # C5's 5×5 kernels cover its whole input, which makes it a full layer.
        (Hidden("C5", 120), Hidden("F6", 84)),
    ),
    "caffe": Architecture(
        28, (Stage("conv1", "pool1", 20), Stage("conv2", "pool2", 50)), (Hidden("ip1", 500),)
    ),
    "simard": Architecture(29, (Stage("C1", "P1", 5), Stage("C2", "P2", 50)), (Hidden("F3", 100),)),
}
