"""Each limit on a scene's fields and on a model's blob: just inside it, and just outside."""

from ctypes import sizeof

import pytest

from cloudsieve_firmware import messages
from cloudsieve_firmware.compiler.blob import MAGIC, BlobHeader, BlobNode, BlobPlane, sealed
from cloudsieve_firmware.messages import Refusal
from cloudsieve_golden.features import PLANE_KINDS
from cloudsieve_golden.formats import header
from cloudsieve_golden.formats.fields import BandFields, SceneFields
from cloudsieve_golden.screening.layers import Op
from tests.firmware.calling import Functions
from tests.firmware.scenes import capture_for


@pytest.fixture(scope="module")
def call():
    return Functions()


RIGHT_ANGLE, ROWS = 90 * 64, 1 << 20
HEADER_BYTES = SceneFields.band.offset + 3 * sizeof(BandFields)
MAX_NOTES = 65535 - HEADER_BYTES - sizeof(header.VerdictFields)
FLAGS = ["is_signed", "colour_transform", "has_fill", "may_blank", "bands_guessed"]
FLAGS += ["sun_corrected", "corrected"]
# A field, values that it may have, values that it may not, and other fields that the case needs.
# The scene is 64 x 64, with three 12-bit bands and four levels. Of a band's fields, the last
# band's are set, and of its sub-bands the last.
SCENE_LIMITS = [
    ("version", [3], [2, 4]),
    ("sure_share", [0, 128], [129]),
    *((flag, [0, 1], [2]) for flag in FLAGS),
    ("may_blank", [], [2], {"is_signed": 1, "has_fill": 1, "bands_guessed": 1, "corrected": 1}),
    ("width", [1, 16384], [0, 16385]),
    ("height", [1, 16384], [0, 16385], {"part_kind": 1}),
    ("bands", [1, 16], [0, 17]),
    ("bands", [3], [2], {"colour_transform": 1}),
    ("depth", [8, 16], [7, 17]),
    ("levels", [2, 4], [1, 5]),
    ("wavelet", [0, 2], [3]),
    ("strip_width", [64, 128, 256], [32, 65, 66, 96, 192, 512]),
    ("part", [0, 4], [5], {"parts": 5}),
    ("parts", [1, 8192], [0, 8193]),
    ("part_kind", [0, 1, 2], [3]),
    ("top", [ROWS - 164], [ROWS - 163, 2**32 - 164], {"bottom": 100, "part_kind": 1}),
    ("bottom", [ROWS - 164], [ROWS - 163, 2**32 - 164], {"top": 100, "part_kind": 1}),
    ("left", [16384 - 164], [16384 - 163], {"right": 100}),
    ("top", [16, 48], [1, 8, 17]),
    ("above", [0, 16, 32], [1, 8, 48], {"top": 32}),
    ("height", [16, 48], [1, 8, 50], {"bottom": 9, "below": 9}),
    ("below", [1, 9], [0, 10], {"bottom": 9}),
    ("below", [1], [0], {"bottom": 1}),
    ("below", [0], [1]),
    ("below", [16384 - 96], [16384 - 95], {"bottom": 20000, "top": 32, "above": 32}),
    ("dropped", [14], [15]),
    ("dropped", [15], [16], {"colour_transform": 1}),
    ("dropped", [15], [16], {"depth": 16}),
    ("dropped", [11], [12], {"depth": 8, "colour_transform": 1}),
    ("dropped", [255], [], {"levels": 3}),
    ("cloud_floor", [3], [4]),
    ("omitted_resolutions", [5], [6]),
    ("omitted_resolutions", [3], [4], {"levels": 2}),
    *((name, [0], [1], {"max_error": 1}) for name in ("dropped", "cloud_floor")),
    ("omitted_resolutions", [0], [1], {"max_error": 255}),
    ("sun_elevation", [-RIGHT_ANGLE, RIGHT_ANGLE, -32768], [-RIGHT_ANGLE - 1, RIGHT_ANGLE + 1]),
    ("latitude", [-RIGHT_ANGLE, RIGHT_ANGLE, -32768], [-RIGHT_ANGLE - 1, RIGHT_ANGLE + 1]),
    ("min_sun_elevation", [0, RIGHT_ANGLE], [-1, RIGHT_ANGLE + 1]),
    ("polar_latitude", [0, RIGHT_ANGLE], [-1, RIGHT_ANGLE + 1]),
    ("fill", [0, 4095], [-1, 4096]),
    ("fill", [-2048, 2047], [-2049, 2048], {"is_signed": 1}),
    ("max_cloud", [1_000_000], [1_000_001]),
    ("notes_bytes", [MAX_NOTES], [MAX_NOTES + 1]),
]


def cases_of(limits):
    for field, inside, outside, *others in limits:
        for value in [*inside, *outside]:
            yield (others[0] if others else {}) | {field: value}, value in inside


def test_each_limit_of_a_scene(call):
    plain = bytes(messages.begin_message(capture_for(64, 64, depth=12, colour_transform=False)))
    for fields, is_valid in cases_of(SCENE_LIMITS):
        begin = messages.Begin.from_buffer_copy(plain)
        band = begin.scene.band[2]
        for name, value in fields.items():
            if name == "dropped":
                band.dropped[-1] = value
            else:
                setattr(
                    next(x for x in (begin, begin.scene, band) if hasattr(x, name)), name, value
                )
        assert call("capture_is_valid", begin) == is_valid, fields


def layer(op, *sources, channels=4, **fields):
    plain = {"sources": len(sources), "source": sources, "height": 1, "width": 1, "depth": 1}
    return plain | {"op": op, "channels": channels} | fields


def blob_of(*layers, inputs=None, plane=None, size=8192, **fields):
    """Four planes, unless ``fields`` says otherwise, and ``layers`` after the input's node."""
    plain = {"magic": MAGIC, "bytes": size, "levels": 4, "bands": 3, "planes": 4}
    head = BlobHeader(**plain | {"nodes": 1 + len(layers), "halvings": 2} | fields)
    nodes = [layer(Op.CONCAT, channels=head.planes) | (inputs or {}), *layers]
    planes = [BlobPlane()] * (head.planes - 1) + [BlobPlane(**plane or {})] * bool(head.planes)
    parts = [head, *planes, *(BlobNode(**node) for node in nodes)]
    return sealed(b"".join(map(bytes, parts)).ljust(size, b"\0")[: head.bytes])


def verdict(call, blob):
    return Refusal(call("blob_check", blob, len(blob)))


def assert_limits(call, limits, make):
    for fields, is_valid in cases_of(limits):
        expected = Refusal.NONE if is_valid else Refusal.BAD_MODEL
        assert verdict(call, make(fields)) == expected, fields


CONV = layer(Op.CONV, 0)
COPY = layer(Op.UPSAMPLE, 0)
TABLES = sizeof(BlobHeader) + 4 * sizeof(BlobPlane) + 2 * sizeof(BlobNode)


def test_each_limit_of_a_blobs_header(call):
    limits = [
        ("magic", [MAGIC], [MAGIC + 1]),
        ("bytes", [TABLES, TABLES + 4], [sizeof(BlobHeader), TABLES - 4, TABLES + 1, TABLES + 2]),
        ("bands", [1, 4], [0, 5]),
        ("planes", [1, 24], [0, 25]),
        ("nodes", [2], [0, 1]),
        ("halvings", [0, 5], [6]),
        ("rebuilt", [0, 1], [2]),
        ("cloud_threshold", [0, 7], [8], {"sure_threshold": 7}),
        ("despeckle", [0, 1], [2]),
        ("logit_shift", [-15, 15], [-16, 16]),
    ]
    assert_limits(call, limits, lambda x: blob_of(COPY | {"channels": x.get("planes", 4)}, **x))
    chain = [layer(Op.UPSAMPLE, source) for source in range(120)]
    assert verdict(call, blob_of(*chain[:-1])) == Refusal.NONE
    assert verdict(call, blob_of(*chain)) == Refusal.BAD_MODEL


def test_a_blob_that_is_not_whole_is_torn(call):
    blob = blob_of(CONV)
    assert call("blob_check", blob, len(blob) - 1) == Refusal.TORN_MODEL
    assert (
        call("blob_check", blob_of(CONV, bytes=sizeof(BlobHeader) - 4), 999) == Refusal.TORN_MODEL
    )
    assert verdict(call, blob[:-1] + b"\1") == Refusal.TORN_MODEL


def test_each_limit_of_a_plane(call):
    texture = PLANE_KINDS.index("texture")
    limits = [
        ("kind", [0, len(PLANE_KINDS) - 1], [texture, len(PLANE_KINDS)]),
        ("band", [2], [3]),
        ("other", [2], [3]),
        ("level", [1, 4], [0, 5], {"kind": texture}),
        ("level", [0], [1]),
        ("log_floor", [-4096, 0], [-4097, 1]),
    ]
    assert_limits(call, limits, lambda fields: blob_of(CONV, plane=fields))
    first_plane = bytearray(blob_of(CONV))
    first_plane[sizeof(BlobHeader) + BlobPlane.band.offset] = 3
    assert verdict(call, sealed(bytes(first_plane))) == Refusal.BAD_MODEL


def test_each_limit_of_the_inputs_node(call):
    limits = [("channels", [4], [3]), ("op", [], [Op.CONV]), ("border", [], [9])]
    limits += [(name, [0], [1]) for name in ("lag", "sources")]
    assert_limits(call, limits, lambda fields: blob_of(CONV, inputs=fields))
    raised = layer(Op.UPSAMPLE, 0, stride_bits=1)
    assert verdict(call, blob_of(raised, inputs={"halvings": 1})) == Refusal.BAD_MODEL


def test_each_limit_of_a_layer(call):
    limits = [
        ("channels", [1, 512], [0, 513]),
        ("border", [2], [3]),
        ("is_signed", [1], [2]),
        ("lag", [1023], [1024]),
        ("depth", [1, 2046], [0, 2047]),
        ("depth", [1], [0, 2], {"shared": 1}),
        ("shared", [2], [3]),
        *((side, [1, 7], [0, 8]) for side in ("height", "width")),
        ("top", [2], [3], {"height": 3}),
        ("left", [2], [3], {"width": 3}),
        ("op", [Op.DEPTHWISE, Op.MAX_POOL, Op.LOOKUP, Op.CONCAT], [Op.TRANSPOSED, len(Op)]),
        ("sources", [1, 2], [0, 3]),
        ("sources", [1], [2], {"width": 2}),
        ("sources", [1], [2], {"op": Op.LOOKUP}),
        ("unread", [], [(1, 0), (0, 1)], {"sources": 2}),
        ("source", [], [(1, 0)]),
        ("data", [0, 4], [1, 2, 8196, 2**32 - 4]),
        ("unread", [], [(1, 0), (0, 1)]),
        *(("channels", [4], [3], {"op": op}) for op in (Op.DEPTHWISE, Op.MAX_POOL, Op.CONCAT)),
        *(
            (side, [1], [2], {"op": op})
            for side in ("height", "width")
            for op in (Op.UPSAMPLE, Op.LOOKUP, Op.CONCAT)
        ),
    ]
    assert_limits(call, limits, lambda fields: blob_of(CONV | fields))


def test_a_convolution_joins_only_as_many_blocks_as_its_kernel_takes(call):
    def joining(fields):
        return blob_of(CONV | fields, layer(Op.CONV, 0, 1))

    assert_limits(call, [("channels", [20], [21])], joining)


def down_and_up(bits, op=Op.CONV, **up):
    down = layer(op, 0, stride_bits=bits, halvings=bits)
    return down, layer(Op.UPSAMPLE, 1, stride_bits=bits) | up


def transposed(bits, height, width, **fields):
    return down_and_up(bits, height=height, width=width, **fields)[0], layer(
        Op.TRANSPOSED, 1, stride_bits=bits, height=height, width=width, **fields
    )


WIDE = layer(Op.CONV, 0, channels=12)
GOOD_GRAPHS = {
    "a stride of 4": (down_and_up(2), {}),
    "a transposed window as wide as its stride": (transposed(2, 4, 4, channels=7), {}),
    "a sum": ((CONV, layer(Op.ADD, 0, 1)), {}),
    "a join": ((WIDE, layer(Op.CONCAT, 0, 1, channels=16)), {}),
    "one block left to read": ((WIDE, layer(Op.CONV, 1, unread=(1, 1))), {}),
    "a branch that only the detector reads": ((CONV, CONV), {"rebuilt": 1}),
}
BAD_GRAPHS = {
    "a stride of 8": (down_and_up(3), {"halvings": 3}),
    "more halvings than the header's": (down_and_up(2), {"halvings": 1}),
    "an output at half size": (down_and_up(1)[:1], {}),
    "a stride that does not lead to its size": (down_and_up(2, stride_bits=1), {}),
    "a look-up with a stride": (down_and_up(1, Op.LOOKUP), {}),
    "a transposed window too low": (transposed(2, 3, 4), {}),
    "a transposed window too narrow": (transposed(2, 4, 3), {}),
    "a sum of one": ((layer(Op.ADD, 0),), {}),
    "a sum of three": ((CONV, layer(Op.ADD, 0, 1) | {"sources": 3}), {}),
    "a sum with a narrower second term": ((WIDE, layer(Op.ADD, 1, 0, channels=12)), {}),
    "a second source that comes later": ((CONV, layer(Op.ADD, 1, 2)), {}),
    "a join of the wrong width": ((WIDE, layer(Op.CONCAT, 0, 1, channels=12)), {}),
    "no block left to read": ((WIDE, layer(Op.CONV, 1, unread=(1, 2))), {}),
    "a pool that skips a block": ((WIDE, layer(Op.MAX_POOL, 1, channels=12, unread=(1, 0))), {}),
    "a layer that nothing reads": ((CONV, CONV), {}),
    "a detector's output at half size": (down_and_up(1), {"rebuilt": 1}),
    "a detector's output with too many channels": ((CONV | {"channels": 5},), {"rebuilt": 1}),
}


def test_how_layers_may_be_joined(call):
    for name, (layers, fields) in (GOOD_GRAPHS | BAD_GRAPHS).items():
        expected = Refusal.NONE if name in GOOD_GRAPHS else Refusal.BAD_MODEL
        assert verdict(call, blob_of(*layers, **fields)) == expected, name


def test_a_layers_data_must_end_within_the_blob(call):
    terms, block = 16, 16  # Bytes for four outputs: their terms, and the weights of four inputs.
    for layers, size in (
        ((WIDE, layer(Op.CONV, 1, channels=5, height=3, width=2)), 2 * (terms + 6 * 3 * block)),
        ((WIDE, layer(Op.CONV, 1, unread=(1, 0))), terms + 2 * block),
        ((WIDE, layer(Op.DEPTHWISE, 1, channels=12, height=3, width=3)), 3 * (terms + 9 * 8)),
        (transposed(1, 2, 3), 4 * terms + 6 * block),
        (transposed(2, 4, 4), 16 * terms + 16 * block),
        ((CONV, layer(Op.ADD, 0, 1)), 12),
        ((layer(Op.LOOKUP, 0),), 256),
        ((layer(Op.MAX_POOL, 0),), 0),
    ):
        for short_by, expected in ((0, Refusal.NONE), (4, Refusal.BAD_MODEL)):
            last = layers[-1] | {"data": 8192 - size + short_by}
            assert verdict(call, blob_of(*layers[:-1], last)) == expected, last
