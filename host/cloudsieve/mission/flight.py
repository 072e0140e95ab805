"""A mission's keys that may change in flight, as the payload holds them."""

from cloudsieve.mission.settings import Mission
from cloudsieve.mission.tables import SECTIONS
from cloudsieve_golden.operator.keys import KEYS
from cloudsieve_golden.operator.layout import FlightSettings

# The table of the mission file that each key is in.
HOMES = {key: name for key in KEYS for name, table in SECTIONS.items() if key in table.model_fields}


def flight_values(mission: Mission) -> dict[str, object]:
    return {key: getattr(getattr(mission, home), key) for key, home in HOMES.items()}


def flight_settings(mission: Mission) -> FlightSettings:
    values = flight_values(mission)
    return FlightSettings(tuple(KEYS[key].unit.store(value) for key, value in values.items()))
