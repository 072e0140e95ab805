"""Housekeeping as an operator reads it."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from cloudsieve.cli.shared import say
from cloudsieve.reports.units import size

if TYPE_CHECKING:
    from cloudsieve.ground.housekeeping import Housekeeping

_CLOCK_NUMBERS = range(10**15, 10**17)  # Microseconds, from the year 2001 to 5138.


def print_housekeeping(state: "Housekeeping") -> None:
    say("The payload, as the last pass that was heard began:")
    for heading, text in (*_queue(state), *_choices(state), *_health(state), *_commands(state)):
        say(f"  {heading:<13}{text}")


def _queue(state: "Housekeeping") -> Iterator[tuple[str, str]]:
    limit = f" of {size(state.memory_bytes)}" if state.memory_bytes else ""
    yield "Memory", size(state.used_bytes) + limit
    owed = f"{size(state.owed_bytes)} to send, {state.clear_pixels:,} clear pixels to come"
    yield "Scenes", f"{state.scenes:,} waiting, with {owed}"
    yield "Given up", f"{size(state.given_up_bytes)}; whole scenes: {state.given_up_scenes:,}"


def _choices(state: "Housekeeping") -> Iterator[tuple[str, str]]:
    old = f"; `revert` goes back to {state.old_model.digest}" if state.old_model else ""
    yield "Model", (state.model.digest if state.model else "none, so nothing is screened") + old
    if state.upload and state.missing_pieces:
        lacking = f"pieces missing: {len(state.missing_pieces)}"
        yield "Upload", f"{state.upload.digest}; {lacking}. `command upload --ground` sends them"
    elif state.upload and state.upload not in (state.model, state.old_model):
        yield "Upload", f"{state.upload.digest} is whole, and not in force"
    for heading, is_changed in (("Changed", True), ("As planned", False)):
        if keys := [key for key in state.settings if (key in state.changed) == is_changed]:
            yield heading, ", ".join(f"{key} {str(state.settings[key]).lower()}" for key in keys)


def _health(state: "Housekeeping") -> Iterator[tuple[str, str]]:
    counts = {
        "frames": state.frames,
        "upsets": state.upsets,
        "FPGA reloads": state.reloads,
        "storage errors": state.storage_errors,
        "bad commands": state.bad_commands,
    }
    yield "Since reset", ", ".join(f"{name} {count:,}" for name, count in counts.items())
    if state.last_failure:
        yield "Failed", f"frames: {state.failed_frames:,}; at the last, {state.last_failure}"
    yield "Self-test", state.self_test.replace("_", " ")


def _commands(state: "Housekeeping") -> Iterator[tuple[str, str]]:
    from cloudsieve_golden.operator.layout import Fate

    for each in state.commands:
        name, fate = f"{each.command} {each.number}", Fate[each.fate.upper()].explanation
        if each.number in _CLOCK_NUMBERS:
            name += f" ({datetime.fromtimestamp(each.number // 10**6, UTC):%Y-%m-%d %H:%M:%S} UTC)"
        yield ("Command", f"{name}: {fate}") if each.number else ("Warning", fate)
