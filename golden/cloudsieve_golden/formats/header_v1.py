"""Reading the header of a version 1 `.rhb`, by restating it as version 2."""

import struct

_BANDS = 4
_SUBBANDS = 13
_COMMON_BYTES = 84  # Version 2 begins with the same fields.
_VERDICT_AT, _DIGEST_AT, _NOTES_AT, _NAMES_AT = 136, 152, 160, 240
_BANDS_AT, _NOTES_BYTES_AT = 10, 34


def upgraded(payload: bytes, new_fields: bytes) -> bytes:
    """``new_fields`` are those that version 2 adds before the bands' own, at their defaults."""
    if len(payload) < _NAMES_AT or not 1 <= (bands := payload[_BANDS_AT]) <= _BANDS:
        raise ValueError("the header is too short, or has an impossible number of bands")
    time, sun, *calibration = struct.unpack_from(f"<{2 + 2 * _BANDS}d", payload, _NOTES_AT)
    scales, offsets = calibration[:bands], calibration[_BANDS : _BANDS + bands]
    notes = struct.pack(f"<{2 + 2 * bands}d", time, sun, *scales, *offsets) + payload[_NAMES_AT:]
    common = bytearray(payload[:_COMMON_BYTES])
    if struct.unpack_from("<H", common, _NOTES_BYTES_AT)[0] != len(payload) - _NOTES_AT:
        raise ValueError("the header's notes are not as long as it says")
    struct.pack_into("<H", common, _NOTES_BYTES_AT, len(notes))
    starts = range(_COMMON_BYTES, _COMMON_BYTES + bands * _SUBBANDS, _SUBBANDS)
    no_bound_or_blank_value = bytes(3)
    band_fields = b"".join(payload[at : at + _SUBBANDS] + no_bound_or_blank_value for at in starts)
    sure_pixels = bytes(4)  # Version 1 did not count them.
    verdict = payload[_VERDICT_AT:_DIGEST_AT] + sure_pixels + payload[_DIGEST_AT:_NOTES_AT]
    return bytes(common) + new_fields + band_fields + verdict + notes
