"""A mission's report."""

from collections.abc import Sequence

import numpy as np

from cloudsieve.ground.rhb import open_rhb
from cloudsieve.operations.figures import STRATEGY_TITLES, Plan
from cloudsieve.operations.queue import Queued
from cloudsieve.reports.page import render
from cloudsieve.reports.pictures import Tone, data_url
from cloudsieve.scenes.capture import describe

_THUMBNAIL_SIDE = 48


def mission_report(plan: Plan, queue: Sequence[Queued]) -> str:
    return render(
        "mission.html",
        plan=plan,
        titles=STRATEGY_TITLES,
        queue=list(zip(plan.scenes, map(_thumbnail, queue), strict=True)),
    )


def _thumbnail(scene: Queued) -> str | None:
    with open_rhb(scene.path) as file:
        preview, _ = file.preview
    if not preview.size:
        return None
    stride = -(-max(preview.shape[1:]) // _THUMBNAIL_SIDE)
    preview = preview[:, ::stride, ::stride]
    samples = np.reshape(preview, (len(preview), -1))
    tone = Tone(describe(scene.header.capture), samples, scene.header.verdict.screened)
    return data_url(tone(preview))
