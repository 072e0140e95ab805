"""What a band's name, number or colour tag says of its role, and how surely."""

import re
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum

from cloudsieve.scenes.reading.source import Layer

ROLES = ("blue", "green", "red", "nir")
_WORDS = {role: role for role in ROLES} | {"nearinfrared": "nir", "nearir": "nir", "nir08": "nir"}
_LETTERS = {"b": "blue", "g": "green", "r": "red", "n": "nir"}
# Beside a colour, these name another band: red edge, coastal blue, thermal infra-red.
_OTHER_BANDS = re.compile(r"edge|coastal|aerosol|deep|far|infra|ultra")
_NUMBERINGS = {"sentinel2": (2, 3, 4, 8), "landsat8": (2, 3, 4, 5), "landsat7": (1, 2, 3, 4)}
_NUMBERED = re.compile(r"(?:sr|st|toa)?(?:b|band)0*(\d{1,2})(a?)(?:\d\dm)?")
_ROLE_OF_COLOUR = {role: role for role in ROLES} | {"alpha": "nir"}


class _Evidence(IntEnum):
    """Of bands that could have one role, those with the best evidence take it."""

    NONE = 0
    COLOUR_TAG = 1
    LIKELY_NUMBER = 2
    WORD_IN_NAME = 3
    KNOWN_NUMBER = 4
    SYNONYM = 5
    NAME = 6


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def numbering_of(file_name: str) -> str | None:
    """The satellite that a product's file name points to."""
    for pattern, numbering in (
        (r"L[CO]0?[89][_\d]", "landsat8"),
        (r"L[ET]0?[457][_\d]", "landsat7"),
        (r"S2[A-D]?_|T\d\d[A-Z]{3}_", "sentinel2"),
    ):
        if re.match(pattern, file_name.upper()):
            return numbering
    return None


def band_in_file_name(stem: str) -> str:
    """The part of a file's name that names a band, or else the whole of it."""
    words = re.split(r"[\W_]+", re.sub(r"(?i)band[\W_](?=\d)", "band", stem))
    numbered = [w for w in words if re.fullmatch(r"(?i)(b|band)\d{1,2}a?", w)]
    other = any(_OTHER_BANDS.fullmatch(word.lower()) for word in words)
    named = [word for word in words if word.lower() in _WORDS and not other]
    return (numbered or named or [stem])[-1]


def band_number(name: str) -> float | None:
    """Sentinel-2's B8A counts as 8.5."""
    match = _NUMBERED.fullmatch(plain(name))
    return int(match[1]) + 0.5 * bool(match[2]) if match else None


def spectral_order(name: str) -> tuple[int, float, str]:
    """Sorts numbered bands, then blue, green, red and nir, then the rest."""
    if (number := band_number(name)) is not None:
        return 0, number, name
    role = _WORDS.get(plain(name))
    return (1, ROLES.index(role), name) if role else (2, 0, name)


def is_unnamed(layer: Layer) -> bool:
    """ENVI files call each band that has no name after its place."""
    return layer.name in ("", f"Band {layer.index}")


def with_roles(layers: Sequence[Layer], numbering: str | None) -> list[Layer]:
    """``numbering`` is the satellite whose band numbers the layers carry, if that is known."""
    names = {plain(layer.name) for layer in layers}
    numbers = {band_number(name) for name in names} - {None}
    # Only Sentinel-2 has a band 8A, or just these four bands at one resolution.
    if not numbering and (8.5 in numbers or numbers == {2, 3, 4, 8}):
        numbering = "sentinel2"
    by_number = _Evidence.KNOWN_NUMBER if numbering else _Evidence.LIKELY_NUMBER
    if not numbering and ("b12" in names or {"b02", "b03", "b04"} <= names):
        numbering = "sentinel2"
    elif not numbering and numbers == {2, 3, 4, 5} and "band2" not in names:
        numbering = "landsat8"
    numbered = dict(zip(_NUMBERINGS[numbering], ROLES, strict=True)) if numbering else {}
    claims = [_claim(layer, numbered, by_number) for layer in layers]
    best = {role: max(e for r, e in claims if r == role) for role, _ in claims}
    guesses = (_Evidence.COLOUR_TAG, _Evidence.LIKELY_NUMBER)
    return [
        replace(layer, role=role, guessed=evidence in guesses)
        if evidence == best[role]
        else replace(layer, role=None, guessed=False)
        for layer, (role, evidence) in zip(layers, claims, strict=True)
    ]


def _claim(
    layer: Layer, numbered: dict[int, str], by_number: _Evidence
) -> tuple[str | None, _Evidence]:
    word = plain(layer.name).removesuffix("band")
    if role := _WORDS.get(word) or _LETTERS.get(word):
        return role, _Evidence.NAME if word == role else _Evidence.SYNONYM
    words = {_WORDS.get(part) for part in re.split(r"[\W_]+", layer.name.lower())} - {None}
    if len(words) == 1 and (words == {"nir"} or not _OTHER_BANDS.search(word)):
        return words.pop(), _Evidence.WORD_IN_NAME
    for number, role in numbered.items():
        if number == band_number(layer.name):
            return role, by_number
    tagged = not (layer.name or layer.page) and (layer.colour != "alpha" or layer.index == 4)
    if tagged and layer.colour in _ROLE_OF_COLOUR:
        return _ROLE_OF_COLOUR[layer.colour], _Evidence.COLOUR_TAG
    return None, _Evidence.NONE
