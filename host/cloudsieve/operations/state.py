"""`state.json`: the spacecraft and the ground as a plan left them, for the next to go on from."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, NonNegativeInt, StringConstraints, ValidationError

from cloudsieve.errors import BadInput
from cloudsieve.ground.requests import Holding

STATE = "state.json"


class Taken(BaseModel):
    """A scene that the queue was given. ``given_up`` says that none of it was left on board."""

    path: str
    given_up_bytes: NonNegativeInt = 0
    given_up: bool = False


class State(BaseModel):
    """``passes`` have been flown. ``scenes`` and ``ground`` go by file id. ``queue`` is its own.

    ``unconfirmed`` has the operator's packets, in hex, that no housekeeping has answered yet.
    """

    version: Literal[1] = 1
    passes: NonNegativeInt = 0
    last_start: datetime | None = None
    scenes: dict[str, Taken] = {}
    ground: dict[str, Holding] = {}
    unconfirmed: list[Annotated[str, StringConstraints(pattern="^([0-9a-f]{2})+$")]] = []
    queue: dict[str, Any] | None = None


def state_path(earlier: Path) -> Path:
    """Users may name a plan's folder, or the file in it."""
    return earlier if earlier.is_file() else earlier / STATE


def read_state(path: Path) -> State:
    if not path.is_file():
        raise BadInput(f"--after names the folder of an earlier plan, but {path} does not exist")
    try:
        state = State.model_validate_json(path.read_bytes())
    except ValidationError:
        state = State()
    if state.queue is None:
        raise BadInput(f"{path} is damaged, or is not a version 1 state from `cloudsieve plan`")
    return state
