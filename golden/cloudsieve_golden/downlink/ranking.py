"""Each block's key: the order in which a file's owed bytes give the most clear ground a byte."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cloudsieve_golden.capture import PartKind
from cloudsieve_golden.downlink.commands import AreaRequest
from cloudsieve_golden.downlink.index import Index, Node, Part
from cloudsieve_golden.downlink.layout import (
    CLEARNESS_STEPS,
    GRANULE_BITS,
    KEY_COSTLESS,
    KEY_GROUND,
    KEY_PREVIEW,
    KEY_REGION,
    KEY_REST,
    MANTISSA_BITS,
    REACH,
    VALUE_BITS,
    WORTH_BITS,
    Granule,
    Lead,
)


def worth_key(value: int, cost: int) -> int:
    """Rises with the value per byte, in 16 steps to each doubling."""
    excess = max(value.bit_length() - VALUE_BITS, 0)
    value, cost = value >> excess, cost >> excess
    if not cost or not value:
        return 0 if cost else KEY_COSTLESS
    worth = (value << WORTH_BITS) // cost
    shift = max(worth.bit_length() - MANTISSA_BITS - 1, 0)
    return KEY_GROUND + (shift << MANTISSA_BITS) + (worth >> shift)


def rank_tree(nodes: Sequence[Node], values: list[int], costs: list[int]) -> tuple[list[int], int]:
    """Each node's key, and the value that is still to be had.

    A node takes in its best descendants for as long as they do not lower its worth. This is Horn's
    rule for jobs under tree precedence. ``values`` and ``costs`` become those of the merged nodes.
    """
    keys, merged = [0] * len(nodes), [False] * len(nodes)
    for at in reversed(range(len(nodes))):
        keys[at] = worth_key(values[at], costs[at])
        apart = [below for below in range(at + 1, nodes[at].end) if not merged[below]]
        for below in sorted(apart, key=lambda each: -keys[each]):
            if keys[below] < keys[at]:
                break
            merged[below] = True
            values[at] += values[below]
            costs[at] += costs[below]
            keys[at] = worth_key(values[at], costs[at])
    for at, node in enumerate(nodes):
        keys[at] = min(keys[at], keys[node.parent])
    return keys, sum(values[at] for at in range(len(nodes)) if costs[at] and not merged[at])


def rank(index: Index, states: NDArray[np.uint8]) -> tuple[NDArray[np.int64], int]:
    """Each block's key, given its file's `Granule` states; and the value still to be had."""
    owed_before = np.concatenate([[0], np.cumsum(states == Granule.OWED)])
    starts, stops = index.spans.T
    owed = owed_before[-(-stops >> GRANULE_BITS)] - owed_before[starts >> GRANULE_BITS]
    owed <<= GRANULE_BITS
    keys, value_left = np.zeros(len(owed), np.int64), 0
    keys[0] = KEY_REST
    for part, values in zip(index.parts, index.values, strict=True):
        leads = slice(part.first, part.first + Lead.PREVIEW)
        header, *others = owed[leads].tolist()
        costs = owed[part.blocks].reshape(*values.shape, part.groups).sum(axis=2)
        # Any one tree may be all that is sent of the part, so each pays for the whole header.
        costs[:, 0] += header + sum(others) // max(part.trees, 1)
        trees = zip(values.tolist(), costs.tolist(), strict=True)
        ranked = [rank_tree(part.nodes, *tree) for tree in trees]
        value_left += sum(value for _, value in ranked)
        keys[part.blocks] = np.repeat([tree_keys for tree_keys, _ in ranked], part.groups)
        keys[leads] = max((tree_keys[0] for tree_keys, _ in ranked), default=0)
        if part.header.capture.extent.kind is not PartKind.SEGMENT:
            keys[leads] = keys[part.blocks] = KEY_REGION
        keys[part.first + Lead.PREVIEW] = _preview_key(part, unseen=header > 0)
    keys = np.where(index.requests, KEY_REGION + index.requests.astype(np.int64), keys)
    return keys * (owed > 0), value_left


def _preview_key(part: Part, unseen: bool) -> int:
    """The ground most needs a preview of a clear scene that it has seen nothing of."""
    verdict = part.header.verdict
    cloudiness = verdict.cloud_pixels // (verdict.valid_pixels // CLEARNESS_STEPS + 1)
    return KEY_PREVIEW + CLEARNESS_STEPS * (1 + unseen) - 1 - cloudiness


def mark_request(index: Index, wanted: AreaRequest) -> None:
    """Give the request's priority to every block that a pixel of its area depends on."""
    if not wanted.priority:
        index.requests[:] = 0
    for part in index.parts:
        coding, extent = part.coding, part.header.capture.extent
        left, top = wanted.left - extent.left, wanted.top - extent.top
        right, bottom = left + wanted.width, top + wanted.height
        if right <= 0 or bottom <= 0 or left >= coding.width or top >= coding.height:
            continue
        whole = left <= 0 and top <= 0 and right >= coding.width and bottom >= coding.height
        blocks = [part.first + lead for lead in Lead if whole or lead is not Lead.PREVIEW]
        shape = part.strips, part.tree_rows, len(part.nodes), part.groups
        for block, (strip, row, node, _) in enumerate(np.ndindex(shape), part.blocks.start):
            resolution, columns = part.nodes[node].resolution, coding.strips[strip]
            first = row * coding.packet_height(0) + part.nodes[node].top
            reach = REACH << coding.level_of(resolution)
            down = first - reach < bottom and top < first + coding.packet_height(resolution) + reach
            if down and columns.start < right and left < columns.stop:
                blocks.append(block)
        index.requests[blocks] = np.maximum(index.requests[blocks], wanted.priority)
