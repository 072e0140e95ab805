from hypothesis import given
from hypothesis import strategies as st

from cloudsieve_golden.interfaces.protocol import Deframer, Frame

frames = st.builds(Frame, st.integers(0, 255), st.integers(0, 255), st.binary(max_size=60))


def test_the_documented_bytes():
    assert Frame(1, 1).encode().hex(" ") == "a5 5a 01 01 00 00 ff 45 56 fc 6e 00 00"


@given(st.lists(frames), st.integers(1, 30))
def test_frames_survive_any_cutting_into_pieces(sent, piece):
    stream, deframer = b"".join(b"\xa5junk" + frame.encode() for frame in sent), Deframer()
    pieces = (stream[at : at + piece] for at in range(0, len(stream), piece))
    assert [frame for each in pieces for frame in deframer.feed(each)] == sent


@given(frames, st.integers(0), st.integers(0, 7))
def test_a_flipped_bit_never_gives_a_frame_and_the_next_is_found(frame, at, bit):
    spoiled = bytearray(frame.encode())
    spoiled[at % (len(spoiled) - 2)] ^= 1 << bit
    following = Frame(2, 3, b"next")
    assert list(filter(None, Deframer().feed(spoiled + following.encode()))) == [following]
