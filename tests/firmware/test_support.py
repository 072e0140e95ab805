"""The helpers under the integrity checks. One that is wrong twice alike shows in no output."""

import zlib

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cloudsieve_firmware.build import KERNELS
from tests.firmware.calling import Functions

WORDS = st.integers(0, 2**32 - 1)


@pytest.fixture(scope="module", params=KERNELS)
def call(request):
    return Functions(kernels=request.param)


def test_words_are_summed_compared_and_copied_at_every_count(call, rng):
    words = rng.integers(1 << 32, size=21, dtype=np.uint32)
    for count in range(words.size):
        assert call("sum_words", words, count) == words[:count].sum(dtype=np.uint32)
        for at in range(count + 1):
            other = words ^ np.uint32(np.arange(words.size) == at)
            assert call("words_differ", words, other, count) == (at < count)
        copy = call.put(bytes(words.nbytes), 0)
        call("copy_words", copy, words, count)
        assert call.read(copy, words.nbytes) == words[:count].tobytes().ljust(words.nbytes, b"\0")


def test_memcpy_and_memset_at_every_size_and_alignment(call, rng):
    content = rng.bytes(80)
    source = call.put(content, 1)
    for size in [*range(10), 15, 16, 17, 31, 32, 33, 47, 64, 69]:
        for to, start in ((0, 0), (1, 1), (2, 0), (0, 3)):
            for name, argument, written in (
                ("memcpy", source + start, content[start : start + size]),
                ("memset", 0xA5, b"\xa5" * size),
            ):
                target = call.put(bytes(80), 0)
                assert call(name, target + to, argument, size) == target + to
                assert call.read(target, 80) == (bytes(to) + written).ljust(80, b"\0")


@given(st.binary(max_size=9), WORDS)
def test_the_crc_is_zlibs(call, data, start):
    assert call("crc32_of", start, data, len(data)) == zlib.crc32(data, start)


@given(WORDS, WORDS.filter(bool))
@example(2**32 - 1, 1)
@example(2**32 - 1, 2**32 - 1)
@example(2**31, 2**30)
def test_products_and_quotients_are_exact(call, first, second):
    assert call("wide_product", first, second) | call.high_word << 32 == first * second
    assert call("quotient", first, second) == first // second


def test_an_arena_gives_whole_pairs_of_words_up_to_its_last(call):
    for size, taken in ((0, 0), (1, 8), (8, 8), (9, 16), (16, 16), (17, None)):
        arena = call.put(np.array([4096, 16], "<u4"), 0)
        assert call("arena_take", arena, size) == (0 if taken is None else 4096)
        left = np.frombuffer(call.read(arena, 8), "<u4").tolist()
        assert left == [4096 + (taken or 0), 16 - (taken or 0)]
