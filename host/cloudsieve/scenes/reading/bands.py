"""Which bands of a source are coded, and in what order."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from cloudsieve.errors import BadInput
from cloudsieve.scenes.reading.band_names import ROLES, band_number, is_unnamed, plain, with_roles
from cloudsieve.scenes.reading.source import Layer, LeftOut, Source
from cloudsieve.scenes.reading.validity import is_true_alpha
from cloudsieve_golden.coding.parameters import LANES, MAX_BANDS

_ALPHA = "alpha"
_SKIP = ("", "-", "skip")
_HOW = "--bands blue,green,red,nir or --bands blue=2,green=3,red=4,nir=8"


def choose_layers(
    source: Source,
    requested: Sequence[str] | None,
    camera_bands: Sequence[str] | None,
    numbering: str | None,
) -> tuple[list[Layer], list[LeftOut]]:
    """The layers to code, in the decoded file's order, and what is left out."""
    numbering = numbering or source.numbering
    layers = [
        replace(layer, number=at, name=_ALPHA if is_true_alpha(layer) else layer.name)
        for at, layer in enumerate(source.layers, 1)
    ]
    if camera_bands and all(map(is_unnamed, source.layers)):
        layers = _named_in_order(layers, camera_bands) or layers
    layers = with_roles([replace(x, stored_name=x.label) for x in layers], numbering)
    chosen = _requested(layers, requested, numbering) if requested else layers
    # --bands may give an alpha band another name, or call another band alpha.
    renamed = {layer.number: layer for layer in (*layers, *chosen)}
    masks = [layer for layer in renamed.values() if source.one_file and _is_alpha(layer)]
    alpha_of = {mask.dataset: mask.index for mask in masks}
    chosen = [replace(x, alpha=alpha_of.get(x.dataset)) for x in chosen if x not in masks]
    reasons = _misfits(chosen, numbering) if chosen and not requested else {}
    chosen = [layer for layer in chosen if layer.number not in reasons]
    _require_codable(source, layers, chosen)
    used = {layer.number for layer in (*chosen, *masks)}
    unused = [layer for layer in layers if layer.number not in used]
    left_out = [LeftOut(x.label, reasons.get(x.number, "not chosen")) for x in unused]
    return chosen, [*left_out, *source.left_out]


def _is_alpha(layer: Layer) -> bool:
    return layer.name.lower() == _ALPHA


def _named_in_order(layers: list[Layer], names: Sequence[str]) -> list[Layer] | None:
    """A name for every layer, or for every one but an alpha band; None if the counts differ."""
    bands = layers if len(names) == len(layers) else [x for x in layers if not _is_alpha(x)]
    if len(names) != len(bands):
        return None
    name_of = {layer.number: name for layer, name in zip(bands, names, strict=True)}
    return [replace(layer, name=name_of.get(layer.number, layer.name)) for layer in layers]


def _requested(layers: list[Layer], entries: Sequence[str], numbering: str | None) -> list[Layer]:
    """Apply ``--bands``: name=band pairs, a name for every band, or a choice among the bands."""
    entries = ["-" if entry.strip().lower() in _SKIP else entry.strip() for entry in entries]
    if any("=" in entry for entry in entries):
        if not all(entry.count("=") == 1 for entry in entries):
            raise BadInput(f"--bands: write every entry as name=band, or none, as in {_HOW}")
        pairs = [[part.strip() for part in entry.split("=")] for entry in entries]
        return with_roles([replace(_find(layers, key), name=n) for n, key in pairs], numbering)
    known = {plain(x.name) for x in layers} | {x.role for x in layers if not x.guessed}
    by_name = all(entry.isdecimal() or plain(entry) in known - {""} for entry in entries)
    if not by_name and (named := _named_in_order(layers, entries)):
        return with_roles([layer for layer in named if layer.name != "-"], numbering)
    if not by_name and ("-" in entries or not any(x.name or x.role for x in layers)):
        raise BadInput(
            f"{len(entries)} bands are named, but the scene has {len(layers)}; use {_HOW}"
        )
    return [_find(layers, entry) for entry in entries]


def _find(layers: Sequence[Layer], key: str) -> Layer:
    if key.isdecimal() and 1 <= int(key) <= len(layers):
        return layers[int(key) - 1]
    for layer in layers:
        if plain(key) in (plain(layer.label), layer.role) or key == layer.path.name:
            return layer
    raise BadInput(f"--bands: no band is called '{key}'; the scene has {_listing(layers)}")


def _misfits(layers: Sequence[Layer], numbering: str | None) -> dict[int, str]:
    """By number, why some layers cannot be coded with the scene's colours, or its largest band."""
    main = min(layers, key=lambda x: (x.role not in ROLES[:3], -x.shape[0] * x.shape[1]))
    reasons = {}
    for layer in layers:
        # A label or a quality mask often lies among the bands, and has a type of its own.
        is_band = layer.role or band_number(layer.name) is not None
        integers = is_band and all("int" in x.dtype for x in (layer, main))
        if layer.fault:
            if _has_another_resolution(layer, numbering):
                reasons[layer.number] = "unreadable, and of another resolution"
        elif layer.shape != main.shape:
            reasons[layer.number] = f"{_size(layer)} pixels, not {_size(main)}"
        elif layer.dtype != main.dtype and not integers:
            reasons[layer.number] = f"{layer.dtype} samples, not {main.dtype}"
        elif not is_band and layer.colour == "palette" != main.colour:
            reasons[layer.number] = "a palette"
        elif not is_band and layer.lies_apart_from(main):
            reasons[layer.number] = "not on the same ground"
    return reasons


def _has_another_resolution(layer: Layer, numbering: str | None) -> bool:
    """Than the colours: Sentinel-2's bands of 20 and 60 m, and Landsat's panchromatic one."""
    number = band_number(layer.name)
    if numbering == "sentinel2":
        return number is not None and not layer.role
    return numbering is not None and number == 8


def _size(layer: Layer) -> str:
    return f"{layer.shape[1]} x {layer.shape[0]}"


def _listing(layers: Sequence[Layer]) -> str:
    return ", ".join(layer.label for layer in layers)


def _require_codable(source: Source, layers: Sequence[Layer], chosen: Sequence[Layer]) -> None:
    for layer in chosen:
        if layer.fault:
            raise BadInput(layer.fault)
    for role in ROLES:
        if len(twins := [layer for layer in chosen if layer.role == role]) > 1:
            found = _listing(twins) if source.one_file else ", ".join(x.path.name for x in twins)
            raise BadInput(f"{source.name} has several {role} bands ({found}); choose with {_HOW}")
    if not 1 <= len(chosen) <= MAX_BANDS:
        raise BadInput(
            f"{source.name} has {len(layers)} bands ({_listing(layers)}), and 1 to {MAX_BANDS} "
            f"can be coded; choose them with {_HOW}"
        )
    if len({layer.number for layer in chosen}) < len(chosen):
        raise BadInput("--bands uses one band more than once")
    if any(layer.colour == "palette" for layer in chosen):
        raise BadInput(f"{source.name} holds a palette, not bands of samples")


def guess_in(chosen: Sequence[Layer], count: int) -> str | None:
    """What was guessed of the roles of a source's ``count`` layers, and how to confirm it."""
    if not (guessed := [layer for layer in chosen if layer.guessed]):
        return None
    roles = ", ".join(f"{layer.label} as {layer.role}" for layer in guessed)
    basis = "colour tags, which GDAL writes unasked"
    if guessed[0].name:
        basis = "band numbers, which differ between satellites"
    names = {x.number: x.role or x.label.replace(" ", "") for x in chosen}
    option = ",".join(names.get(number, "-") for number in range(1, count + 1))
    return (
        f"Roles are guessed from {basis}: {roles}. So nothing is dropped or blanked. "
        f"To confirm or correct them, name the bands in order: --bands {option}"
    )


def has_colour(roles: Sequence[str | None]) -> bool:
    """Whether the first three bands are red, green and blue, with green in the middle."""
    return tuple(roles[:3]) in (("blue", "green", "red"), ("red", "green", "blue"))


def coded_order(layers: Sequence[Layer], model_bands: Collection[str]) -> list[int]:
    """The model's bands in the first group and, if they leave room, the three colours first."""
    roles, every = [layer.role for layer in layers], range(len(layers))
    needed = [at for at in every if (roles[at] or layers[at].name).lower() in model_bands]
    colours = [roles.index(role) for role in ROLES[:3] if role in roles]
    if has_colour(roles):
        colours = [0, 1, 2]
    if len(colours) < 3 or len({*colours, *needed}) > LANES:
        colours = []
    if len(layers) <= LANES:
        return list(dict.fromkeys([*colours, *every]))
    # A gap in any band of the first group hides a pixel from the model; nir seldom has its own.
    filler = [at for at in every if roles[at] == "nir"]
    return list(dict.fromkeys([*colours, *needed, *filler, *every]))
