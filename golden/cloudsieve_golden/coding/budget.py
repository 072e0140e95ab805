"""The byte budget: how the ARM chooses the coding of each run of pass 2, and when it stops."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from cloudsieve_golden.capture import Capture
from cloudsieve_golden.coding import gains
from cloudsieve_golden.coding.budget_forecast import (
    BYTE_UNITS,
    MAX_SIZE,
    Forecast,
    blank_values,
    resolution_of,
    sample_cells,
)
from cloudsieve_golden.coding.lifting import Wavelet
from cloudsieve_golden.coding.parameters import Coding
from cloudsieve_golden.formats import records
from cloudsieve_golden.formats.header import Anomaly, header_record
from cloudsieve_golden.formats.records import Kind, Place
from cloudsieve_golden.interfaces import registers
from cloudsieve_golden.payload import QUEUES
from cloudsieve_golden.screening.decision import Screening
from cloudsieve_golden.screening.survey import Survey

CLOUD_FLOOR = 1
GAIN_STEPS = 16  # A logarithmic gain or quantiser step counts so many to a bit plane.
SHARE_UNITS = 128  # The three shares below are in 1/128.
ENOUGH_SHARE = 118  # Of the budget: just over 92%.
# How far below its room each run aims. The last ones are for scenes that defy the forecast.
MARGIN_SHARES = (5, 5, 5, 5, 5, 6, 12, 32)
HOPE_SHARE = 24  # The finest coding gets a run if its forecast passes the room by no more.
FORECAST_NOISE_BYTES = 2048  # Of a tiny part, the forecast says little.
MAX_BUDGET_RUNS = len(MARGIN_SHARES)
PATIENT_RUNS = 6  # From this run on, any that fits is accepted.


def _log_gain(energy: float) -> int:
    return round(GAIN_STEPS * math.log2(energy) / 2)


COLOUR_GAINS = tuple(map(_log_gain, gains.COLOUR_ENERGIES))


@cache
def subband_gains(wavelet: Wavelet, levels: int) -> tuple[int, ...]:
    return tuple(map(_log_gain, gains.subband_energies(wavelet, levels)))


def queue_of(framed: bytes) -> int:
    """Which of the `QUEUES` a record of pass 2 joins."""
    kind, address = records.file_order(framed)
    return 0 if kind == Kind.NO_DATA else 1 + Place.at(address).resolution


def queue_sizes(framed: Iterable[bytes]) -> list[int]:
    sizes = [0] * QUEUES
    for record in framed:
        sizes[queue_of(record)] += len(record)
    return [min(size, MAX_SIZE) for size in sizes]


def kept_queues(coding: Coding) -> int:
    """How many of the `QUEUES`, from the first, the file holds."""
    return coding.kept_resolutions and 1 + coding.kept_resolutions


class RateControl:
    """Until ``done``, run pass 2 with ``coding`` and give its `queue_sizes` to `count`.

    The part is then `screening`'s records, and the `kept_queues` of the last run. The *finest*
    coding is the one that was asked for, without its error bound; it is lossless unless a step was.
    A part with a bound, even of 0, passes the budget if it has to.
    """

    def __init__(self, capture: Capture, survey: Survey, screened: Screening) -> None:
        self._capture, self._screened = capture, screened
        asked, verdict = capture.coding, screened.verdict
        self._preview_bytes = sum(map(len, filter(_is_preview, screened.records)))
        self._stored_bytes = sum(map(len, screened.records))
        self._room = max(capture.max_bytes - self._stored_bytes, 0)
        # The finest coding may have the preview's bytes too.
        self._max_room = max(capture.max_bytes - self._stored_bytes + self._preview_bytes, 0)
        self._finest, self._finest_tried = replace(asked, max_error=()), False
        self.coding, self.runs, self.done, self._keeps_preview = asked, 0, False, True
        if not verdict.keep:
            self._finish(0)
        elif capture.has_bound:
            self.coding = self._finest if asked.max_error else asked
        else:
            sampled = sample_cells(capture, survey, screened.classes)
            is_trusted = verdict.screened and capture.trusts_mask
            coarsens = is_trusted and verdict.anomaly is not Anomaly.ANOMALOUS
            self._forecast = Forecast(asked, sampled, verdict.blanking, coarsens)
            values = blank_values(asked, sampled) if verdict.blanking else ()
            self._lossy = replace(asked, cloud_floor=CLOUD_FLOOR * coarsens, blank_values=values)
            self._try(self._next_coding())

    @property
    def settings(self) -> registers.Settings:
        return registers.encode_settings(self.coding, self._screened.verdict.blanking)

    @property
    def screening(self) -> Screening:
        """With a header that states the coding that was chosen."""
        screened = self._screened
        step = screened.verdict.preview_step if self._keeps_preview else 0
        verdict = replace(screened.verdict, preview_step=step)
        capture = replace(self._capture, coding=self.coding)
        header = header_record(replace(screened.header, capture=capture, verdict=verdict))
        grids = [each for each in screened.records[1:] if step or not _is_preview(each)]
        settings = self.settings if verdict.keep else []
        return Screening(screened.classes, verdict, settings, (header, *grids), self.runs)

    def count(self, queues: Sequence[int]) -> None:
        self.runs += 1
        asked, size = self._capture.coding, sum(queues[: kept_queues(self.coding)])
        is_finest, is_bounded = self.coding is self._finest, self._capture.has_bound
        self._finest_tried |= is_finest
        if (is_finest and size <= self._max_room) or (is_bounded and not is_finest):
            self._finish(size)
        elif is_bounded:
            self.coding = asked
        elif self.runs == MAX_BUDGET_RUNS:
            self._cut_to_fit(queues)
        else:
            self._forecast.correct(self.coding, queues)
            self._settle_or_retry(size, queues)

    def _settle_or_retry(self, size: int, queues: Sequence[int]) -> None:
        following = self._next_coding()
        is_enough = size + self._stored_bytes >= _share(self._capture.max_bytes, ENOUGH_SHARE)
        is_stuck = following is not self._finest and following == self.coding
        if size > self._room or not (is_enough or is_stuck or self.runs >= PATIENT_RUNS):
            self._try(following)
        elif self._finest_could_fit() and self._finest_is_near(size, queues):
            self.coding = self._finest
        else:
            self._finish(size)

    def _finest_is_near(self, size: int, queues: Sequence[int]) -> bool:
        """Whether either of two low estimates of its extra bytes fits beside this run's ``size``.

        One is a quarter of the forecast. The other gives each coefficient that was sent a bit for
        each dropped plane, and takes it to have 16 already; it counts unless the forecast is far.
        """
        coding, forecast, slack = self.coding, self._forecast, self._max_room - size
        expected = forecast.total(self._finest)
        if expected <= size + 4 * slack + (self._max_room >> 4):
            return True
        if expected > self._max_room + (self._max_room >> 1) + FORECAST_NOISE_BYTES:
            return False
        extra = sum(forecast.framing[coding.kept_resolutions :])
        for resolution in range(coding.kept_resolutions):
            planes = min(
                coding.dropped(band, subband) - self._finest.dropped(band, subband)
                for band, subband in np.ndindex(coding.bands, coding.subbands)
                if resolution_of(coding, subband) == resolution
            )
            extra += max(queues[1 + resolution] - forecast.framing[resolution], 0) * planes >> 4
        return extra <= slack

    def _cut_to_fit(self, queues: Sequence[int]) -> None:
        while (size := sum(queues[: kept_queues(self.coding)])) > self._room:
            omitted = self.coding.omitted_resolutions + 1
            self.coding = replace(self.coding, omitted_resolutions=omitted)
        self._finish(size)

    def _try(self, coding: Coding) -> None:
        self.coding = coding
        if not coding.kept_resolutions:
            self._finish(0)

    def _finish(self, size: int) -> None:
        self.done = True
        self._keeps_preview = size + self._stored_bytes <= self._capture.max_bytes

    def _finest_could_fit(self) -> bool:
        return not self._finest_tried and sum(self._forecast.framing) <= self._max_room

    def _next_coding(self) -> Coding:
        forecast = self._forecast
        hoped = self._max_room + _share(self._max_room, HOPE_SHARE)
        if self._finest_could_fit() and forecast.total(self._finest) <= hoped:
            return self._finest
        aim = self._room - _share(self._room, MARGIN_SHARES[self.runs])
        for kept in range(self.coding.levels + 1, 0, -1):
            if (spare := aim - sum(forecast.bases[:kept])) < 0:
                continue
            coding, is_full = self._filled(kept, spare)
            # A resolution of nearly empty packets is not worth their framing.
            is_sparse = 2 * forecast.payloads(coding)[kept - 1] < forecast.framing[kept - 1]
            if not (is_sparse and is_full and kept > 1):
                return coding
        return self._finest if self._finest_could_fit() else self._filled(0, 0)[0]

    def _filled(self, kept_resolutions: int, spare_bytes: int) -> tuple[Coding, bool]:
        """Drop every plane, then restore each that fits, those that remove most error first.

        Also says whether any did not fit.
        """
        asked, costs = self._capture.coding, self._forecast.costs.tolist()
        planes = []
        for band, subband in np.ndindex(asked.bands, asked.subbands):
            if resolution_of(asked, subband) < kept_resolutions:
                gain = subband_gains(asked.wavelet, asked.levels)[subband]
                gain += COLOUR_GAINS[band] if asked.colour_transform and band < 3 else 0
                for plane in range(asked.dropped(band, subband), asked.max_dropped):
                    planes.append((-gain - GAIN_STEPS * plane, band, subband, plane))
        dropped = [[asked.max_dropped] * asked.subbands for _ in range(asked.bands)]
        spare, is_full = spare_bytes * BYTE_UNITS, False
        for _, band, subband, plane in sorted(planes):
            if dropped[band][subband] != plane + 1:
                continue
            if (cost := costs[band][subband][plane]) <= spare:
                dropped[band][subband], spare = plane, spare - cost
            else:
                is_full = True
        rows, omitted = tuple(map(tuple, dropped)), asked.levels + 1 - kept_resolutions
        return replace(self._lossy, dropped_planes=rows, omitted_resolutions=omitted), is_full


def spend(
    capture: Capture, survey: Survey, screened: Screening, run: Callable[[Coding], Sequence[int]]
) -> Screening:
    """Meet a segment's budget. ``run`` runs pass 2, and gives its `queue_sizes`."""
    control = RateControl(capture, survey, screened)
    while not control.done:
        control.count(run(control.coding))
    return control.screening


def _is_preview(framed: bytes) -> bool:
    return records.file_order(framed)[0] == Kind.PREVIEW


def _share(size: int, share: int) -> int:
    return -(-size * share // SHARE_UNITS)
