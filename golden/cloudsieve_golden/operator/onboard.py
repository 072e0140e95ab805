"""The payload as an operator meets it: it obeys commands, and begins each pass with housekeeping.

This is the firmware's twin on storage that never fails, down to the bytes of its files.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from copy import copy
from ctypes import sizeof
from typing import NamedTuple

from cloudsieve_golden.downlink.layout import CRC_BYTES, Command, PassSettings, QueueSettings
from cloudsieve_golden.downlink.packets import Stored
from cloudsieve_golden.downlink.queue import Queue, State, Use
from cloudsieve_golden.operator import commands
from cloudsieve_golden.operator.keys import KEYS, PASS_SHARE_BITS
from cloudsieve_golden.operator.layout import (
    MODEL_FILE,
    MODEL_PLACES,
    RECENT_COMMANDS,
    STATE_COPIES,
    STATE_FILE,
    STATE_SEED,
    ChoiceCommand,
    DiscardCommand,
    Fate,
    FlightSettings,
    HealthFields,
    HousekeepingFields,
    ModelName,
    OperatorState,
    SetCommand,
    StoredPiece,
    UploadCommand,
    check_of,
    is_same,
    pieces_of,
)

_STATE_SEED = int.from_bytes(STATE_SEED, "little")


class Launch(NamedTuple):
    """The mission's own settings and model. ``judge`` says whether another, whole blob may fly."""

    settings: FlightSettings
    model: ModelName
    judge: Callable[[bytes], Fate]


class OperatedQueue(Queue):
    """``stored`` has the files that commands have written, by number."""

    def __init__(self, settings: QueueSettings, launch: Launch) -> None:
        super().__init__(settings)
        self.launch, self.stored, self.health = launch, dict[int, bytes](), HealthFields()
        self._state = OperatorState()
        self._state.model[0] = launch.model

    def state(self) -> State:
        return super().state() | {"commanded": {str(n): x.hex() for n, x in self.stored.items()}}

    def restore(self, state: State, files: Mapping[bytes, Stored]) -> None:
        try:
            self.stored = {int(n): bytes.fromhex(x) for n, x in state["commanded"].items()}
            saved = self.stored[STATE_FILE] if self.stored else b""
        except (AttributeError, LookupError, TypeError) as error:
            raise ValueError(f"what commands have changed is damaged: {error}") from None
        if saved:
            self._state = OperatorState.from_buffer_copy(saved)
            if self._state.check != check_of(saved, _STATE_SEED):
                raise ValueError("what commands have changed is damaged")
        own = self._state
        own.model[0] = self.launch.model
        while self._try(own.in_force) is not Fate.DONE:
            own.in_force = own.old = 0 if own.old == own.in_force else own.old
            self._note(Command.REVERT, 0, Fate.FELL_BACK)
            self._save()
        self._rank()
        super().restore(state, files)

    @property
    def changed(self) -> dict[str, int]:
        """The settings that commands have set, as stored."""
        state = self._state
        return {
            key: state.settings.value[at] for at, key in enumerate(KEYS) if state.set_number[at]
        }

    @property
    def model(self) -> ModelName:
        name: ModelName = self._state.model[self._state.in_force]
        return name

    def command(self, packet: bytes) -> None:
        """Obey any telecommand. Raises ValueError, having only counted it, if it is bad."""
        try:
            if not (parsed := commands.parse(packet, self.settings.apid)):
                return super().command(packet)
        except ValueError:
            self.health.bad_commands += 1
            raise
        before, (command, fields) = bytes(self._state), parsed
        fate: Fate | None
        if isinstance(fields, SetCommand):
            fate = self._set(fields)
        elif isinstance(fields, DiscardCommand):
            fate = self._discard(fields)
        elif isinstance(fields, UploadCommand):
            fate = self._upload(fields)
        else:
            fate = self._adopt(fields) if command is Command.ADOPT else self._revert(fields)
        if fate:
            self._note(command, fields.number, fate)
        if bytes(self._state) != before:
            self._save()

    def fill_pass(
        self, settings: PassSettings, transmit: Callable[[bytes], object], housekeeping: bytes = b""
    ) -> Counter[Use]:
        settings, changed = copy(settings), self.changed
        settings.anomalies = changed.get("anomalies_per_pass", settings.anomalies)
        if (share := changed.get("preview_share")) is not None:
            settings.preview_bytes = min(settings.bytes, 0xFFFF_FFFF) * share >> PASS_SHARE_BITS
        return super().fill_pass(settings, transmit, housekeeping or self.housekeeping())

    def housekeeping(self) -> bytes:
        state, changed = self._state, self.changed
        latest = max(range(1, MODEL_PLACES), key=lambda place: state.upload_number[place])
        held = sum(1 << piece for piece in self._pieces(latest))
        bits = held.to_bytes(-(-pieces_of(state.model[latest]) // 8), "little")
        fields = HousekeepingFields(
            bytes=sizeof(HousekeepingFields) + len(bits),
            changed=sum(1 << at for at, key in enumerate(KEYS) if key in changed),
            queue=super().figures(),
            memory_bytes=self.settings.memory_bytes,
            highest_number=max(*state.set_number, *state.upload_number, state.choice_number),
            recent=state.recent,
            model=self.model,
            old_model=ModelName() if state.old == state.in_force else state.model[state.old],
            upload=state.model[latest],
            settings=FlightSettings(tuple(map(changed.get, KEYS, self.launch.settings.value))),
            health=self.health,
        )
        fields.check = check_of(bytes(fields) + bits)
        return bytes(fields) + bits

    def _set(self, fields: SetCommand) -> Fate:
        """Each key has its own number, so commands may arrive in any order."""
        numbers, values, fate = self._state.set_number, self._state.settings.value, Fate.SUPERSEDED
        for at in commands.keys_in(fields):
            if fields.number > numbers[at]:
                numbers[at], values[at] = fields.number, fields.settings.value[at]
            if (numbers[at], values[at]) == (fields.number, fields.settings.value[at]):
                fate = Fate.DONE
        self._rank()
        return fate

    def _rank(self) -> None:
        settings = copy(self.settings)
        settings.water_steps = self.changed.get("water_weight", settings.water_steps)
        if settings.water_steps != self.settings.water_steps:
            super().configure(settings)

    def _discard(self, fields: DiscardCommand) -> Fate:
        fates = dict(zip(self._recent(), self._state.recent.fate, strict=True))
        was_done = fates.get((fields.number, Command.DISCARD)) == Fate.DONE
        return Fate.DONE if super().discard(bytes(fields.id)) or was_done else Fate.NOT_ON_BOARD

    def _upload(self, fields: UploadCommand) -> Fate:
        state, files = self._state, range(1, MODEL_PLACES)
        if not (place := self._place_of(fields.model, 1)):
            if fields.number <= max(state.upload_number):
                return Fate.SUPERSEDED
            spare = (place for place in files if place not in (state.in_force, state.old))
            place = min(spare, key=lambda place: state.upload_number[place])
            self.stored.pop(MODEL_FILE + place, None)
            state.model[place] = fields.model
        state.upload_number[place] = max(state.upload_number[place], fields.number)
        if fields.piece not in self._pieces(place):
            stored = StoredPiece(0, fields.piece, fields.data)
            stored.check = check_of(bytes(stored), fields.model.crc)
            self.stored[MODEL_FILE + place] = self.stored.get(MODEL_FILE + place, b"") + bytes(
                stored
            )
        return Fate.DONE if len(self._pieces(place)) == pieces_of(fields.model) else Fate.UNDER_WAY

    def _adopt(self, fields: ChoiceCommand) -> Fate:
        """One that is refused does not use up its number, so the same packet may be sent again."""
        state, is_in_force = self._state, is_same(fields.model, self.model)
        if fields.number <= state.choice_number:
            is_repeat = fields.number == state.choice_number and is_in_force
            return Fate.DONE if is_repeat else Fate.SUPERSEDED
        if not is_in_force:
            if (place := self._place_of(fields.model, 0)) is None:
                return Fate.NOT_ON_BOARD
            if (fate := self._try(place)) is not Fate.DONE:
                return fate
            state.old, state.in_force = state.in_force, place
        state.choice_number = fields.number
        return Fate.DONE

    def _revert(self, fields: ChoiceCommand) -> Fate | None:
        """Even one that does nothing uses up its number, which voids an adoption that is late."""
        state = self._state
        if fields.number <= state.choice_number:
            return None if fields.number == state.choice_number else Fate.SUPERSEDED
        fate = Fate.NOT_IN_FORCE
        if not fields.model.bytes or is_same(fields.model, self.model):
            fate = Fate.NO_OLD_MODEL if state.old == state.in_force else self._try(state.old)
        if fate is Fate.DONE:
            state.in_force = state.old
        if fate is not Fate.INCOMPLETE:
            state.choice_number = fields.number
        return fate

    def _place_of(self, model: ModelName, first: int) -> int | None:
        places = range(first, MODEL_PLACES) if model.bytes else ()
        return next((at for at in places if is_same(self._state.model[at], model)), None)

    def _pieces(self, place: int) -> dict[int, bytes]:
        file, model, pieces = self.stored.get(MODEL_FILE + place, b""), self._state.model[place], {}
        for at in range(0, len(file) - sizeof(StoredPiece) + 1, sizeof(StoredPiece)):
            stored = StoredPiece.from_buffer_copy(file, at)
            if stored.check == check_of(bytes(stored), model.crc):
                pieces[stored.piece] = bytes(stored.data)
        return pieces

    def _try(self, place: int) -> Fate:
        if not place:
            return Fate.DONE
        model, pieces = self._state.model[place], self._pieces(place)
        if len(pieces) < pieces_of(model):
            return Fate.INCOMPLETE
        blob = b"".join(data for _, data in sorted(pieces.items()))[: model.bytes]
        is_whole = check_of(blob) == model.crc == int.from_bytes(blob[:CRC_BYTES], "little")
        if not is_whole:
            # Else its pieces would count as held, and it could never be sent again.
            del self.stored[MODEL_FILE + place]
        return self.launch.judge(blob) if is_whole else Fate.DAMAGED

    def _recent(self) -> list[tuple[int, int]]:
        return list(zip(self._state.recent.number, self._state.recent.command, strict=True))

    def _note(self, command: Command, number: int, fate: Fate) -> None:
        recent, known = self._state.recent, self._recent()
        if (number, command) in known:
            recent.fate[known.index((number, command))] = fate
            return
        for column, new in (
            (recent.number, number),
            (recent.command, command),
            (recent.fate, fate),
        ):
            column[:] = [new, *column[: RECENT_COMMANDS - 1]]

    def _save(self) -> None:
        self._state.generation += 1
        self._state.check = check_of(bytes(self._state), _STATE_SEED)
        for copy_number in range(STATE_COPIES):
            self.stored[STATE_FILE + copy_number] = bytes(self._state)
