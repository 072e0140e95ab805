"""Pass 2 of a whole part."""

from cloudsieve_golden.coding.colour import to_components as to_components
from cloudsieve_golden.coding.colour import to_samples as to_samples
from cloudsieve_golden.coding.parameters import Coding, Frame
from cloudsieve_golden.formats import records
from cloudsieve_golden.stages import CellFlags, Pass


def encode(
    coding: Coding,
    pixels: Frame,
    blank_cells: CellFlags | None,
    cloud_cells: CellFlags | None = None,
) -> list[bytes]:
    """Every record of pass 2, in file order. Only a ``cloud_floor`` needs ``cloud_cells``."""
    second = Pass(coding, pixels, None, blank_cells, cloud_cells)
    strips = (second.strip(*each) for each in enumerate(coding.strips))
    return sorted((record for strip in strips for record in strip.records), key=records.file_order)
