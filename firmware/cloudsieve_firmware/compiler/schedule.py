"""Plan a network's memory: when each row is computed, and how many rows each tensor keeps.

The firmware takes the grid a row at a time. At step n it computes row r of every tensor for which
``(r << halvings) + lag == n``, and holds the last ``depth`` rows in a ring. Nothing is computed
twice within a strip, and memory does not depend on the grid's height.
"""

from dataclasses import dataclass, replace

from cloudsieve_golden.screening.layers import Border, Layer, Op
from cloudsieve_golden.screening.network import Network

# A skip connection that waits this many rows goes through a copy, which is only as wide as the
# strip's own columns, so that the wide tensor that feeds the long path can stay shallow. A network
# with fewer weights than this has memory to spare, and saves the copy's time instead.
LONG_WAIT = 6
FEW_WEIGHTS = 16_384
SHARED_BUFFERS = 2
BLOCK_CHANNELS = 4
POINTWISE_BLOCKS = 6  # The most blocks of input that the kernel for 1x1 layers takes.


@dataclass
class Node:
    """A layer with at most two sources. A CONCAT of one is a copy. Node 0 stands for the input."""

    layer: Layer
    halvings: int
    lag: int = 0
    depth: int = 1
    border: Border | None = None  # what its readers see beyond the grid
    shared: int = 0  # from 1, the buffer that it takes turns in; 0 if it has its own ring
    origin: int = 0  # the network's tensor that this node computes or serves


def schedule(network: Network) -> list[Node]:
    given = Layer("input", Op.CONCAT, (), network.planes, format=network.formats[0])
    nodes, renamed = [Node(given, 0)], [0]
    readers = [source for layer in network.layers for source in layer.sources]
    is_large = sum(layer.weights.size for layer in network.layers) >= FEW_WEIGHTS

    def append(layer: Layer, halvings: int, origin: int) -> int:
        node = Node(layer, halvings, origin=origin)
        node.lag = max(_lag(node, nodes[source]) for source in layer.sources)
        nodes.append(node)
        return len(nodes) - 1

    def copy(source: int, origin: int) -> int:
        held = nodes[source].layer
        layer = Layer(f"{held.name}/copy", Op.CONCAT, (source,), held.channels, format=held.format)
        return append(layer, nodes[source].halvings, origin)

    skipped = _concatenations_read_in_place(network)
    for tensor, layer in enumerate(network.layers, 1):
        if tensor in skipped:
            renamed.append(-1)
            continue
        if layer.sources[0] in skipped:
            layer = replace(layer, sources=network.layers[layer.sources[0] - 1].sources)
        sources = [renamed[source] for source in layer.sources]
        latest = max(nodes[source].lag for source in sources)
        for index, source in enumerate(sources):
            held, border = nodes[source], _border(layer)
            waits = (latest - held.lag) >> held.halvings >= LONG_WAIT
            shared = readers.count(layer.sources[index]) > 1
            if (is_large and waits and shared) or (border and held.border not in (None, border)):
                sources[index] = copy(source, tensor)
            nodes[sources[index]].border = border or nodes[sources[index]].border
        while len(sources) > 2:
            channels = sum(nodes[source].layer.channels for source in sources[:2])
            pair = replace(layer, sources=tuple(sources[:2]), channels=channels)
            sources[:2] = [append(pair, network.halvings[tensor], tensor)]
        final = replace(layer, sources=tuple(sources))
        renamed.append(append(final, network.halvings[tensor], tensor))

    for node in nodes:
        for held in (nodes[source] for source in node.layer.sources):
            held.depth = max(held.depth, _depth(node, held))
    _share_buffers(nodes)
    return nodes


def _concatenations_read_in_place(network: Network) -> set[int]:
    """Those whose only reader is a small 1x1 convolution, which can read both halves itself."""
    found = set()
    for tensor, layer in enumerate(network.layers, 1):
        readers = [each for each in network.layers if tensor in each.sources]
        if (
            layer.op is Op.CONCAT
            and len(layer.sources) == 2
            and network.channels[layer.sources[0]] % BLOCK_CHANNELS == 0
            and layer.channels <= POINTWISE_BLOCKS * BLOCK_CHANNELS
            and [(each.op, *each.window[:3]) for each in readers] == [(Op.CONV, (1, 1), 1, (0, 0))]
        ):
            found.add(tensor)
    return found


def _share_buffers(nodes: list[Node]) -> None:
    """Rows that are read only in the step that makes them take turns in a few buffers."""
    busy_until = [0] * SHARED_BUFFERS
    for index, node in enumerate(nodes[1:], 1):
        readers = [at for at, each in enumerate(nodes) if index in each.layer.sources]
        in_step = {(nodes[at].lag, nodes[at].halvings) for at in readers}
        if not readers and node is not nodes[-1]:
            continue  # A detector's output is read when the step is over.
        if node.depth == 1 and in_step <= {(node.lag, node.halvings)} and min(busy_until) < index:
            node.shared = next(n for n, until in enumerate(busy_until, 1) if until < index)
            busy_until[node.shared - 1] = max(readers, default=len(nodes))


def _border(layer: Layer) -> Border | None:
    window = layer.window
    if layer.op is Op.UPSAMPLE or max(*window.pad, *window.far_pad) <= 0:
        return None
    if layer.op is Op.MAX_POOL and window.border == "edge" and not layer.format.signed:
        return "constant"  # The same maximum, and what a convolution beside it would want.
    return window.border


def _rows_read(layer: Layer, row: int) -> tuple[int, int]:
    """The first and last source rows behind one row of a layer."""
    window = layer.window
    height, top, stride = window.size[0], window.pad[0], window.stride
    if layer.op is Op.UPSAMPLE:
        return row // stride, row // stride
    if layer.op is Op.TRANSPOSED:
        return -((height - 1 - row - top) // stride), (row + top) // stride
    first = row * stride - top
    mirrored = -first if window.border == "reflect" else 0
    return first, max(first + height - 1, mirrored)


def _lag(node: Node, source: Node) -> int:
    return source.lag + max(
        (_rows_read(node.layer, row)[1] << source.halvings) - (row << node.halvings)
        for row in range(node.layer.window.stride)
    )


def _depth(node: Node, source: Node) -> int:
    def rows_held(row: int) -> int:
        newest = ((row << node.halvings) + node.lag - source.lag) >> source.halvings
        return newest - _rows_read(node.layer, row)[0] + 1

    return max(map(rows_held, range(node.layer.window.stride)))
