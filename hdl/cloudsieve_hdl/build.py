"""What is fixed when a core is built. Everything else is a register."""

from dataclasses import dataclass, field

from cloudsieve_golden.coding import bounds
from cloudsieve_golden.coding.lifting import SCHEMES, Wavelet
from cloudsieve_golden.coding.parameters import LANES, MAX_DEPTH, MIN_DEPTH

LANE_COUNTS = (1, 2, LANES)


@dataclass(frozen=True)
class Own:
    """A user's module `cloudsieve_NAME`, in place of a component, the core or the payload.

    Only the name decides our own Verilog, which is cached under its build's `repr`.
    ``options`` are the values of `--verilog` that gave it.
    """

    name: str
    verilog: str = field(repr=False)
    options: tuple[str, ...] = field(repr=False)


@dataclass(frozen=True)
class Build:
    """A core that works on ``lanes`` bands at once, each of at most ``depth`` bits.

    Every build writes the same records. One with fewer lanes takes more passes to do so.
    """

    wavelet: Wavelet = "53"
    lanes: int = LANES
    depth: int = MAX_DEPTH
    own: tuple[Own, ...] = ()

    def __post_init__(self) -> None:
        if self.wavelet not in SCHEMES:
            raise ValueError(f"the wavelet is {self.wavelet!r}; choose from {', '.join(SCHEMES)}")
        if self.lanes not in LANE_COUNTS:
            raise ValueError(f"a core cannot have {self.lanes} lanes; choose from {LANE_COUNTS}")
        if not MIN_DEPTH <= self.depth <= MAX_DEPTH:
            raise ValueError(
                f"a core's depth is {self.depth}; it must be from {MIN_DEPTH} to {MAX_DEPTH}"
            )

    def replaces(self, name: str) -> bool:
        return any(own.name == name for own in self.own)

    @property
    def centred(self) -> bool:
        return SCHEMES[self.wavelet].centred

    @property
    def word_bits(self) -> int:
        """Of a signed wavelet coefficient."""
        return bounds.word_bits(self.depth)


FULL_SIZE = Build()
