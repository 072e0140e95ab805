"""The mission file: camera, coding, thresholds, link and passes, in one TOML file."""

from cloudsieve.mission.loading import load_mission
from cloudsieve.mission.settings import Mission
from cloudsieve.mission.tables import Camera, Exposure, Link, Packing, Payload, RegionEntry
from cloudsieve.mission.template import CAMERAS, camera_named, mission_text, write_mission_template

__all__ = [
    "CAMERAS",
    "Camera",
    "Exposure",
    "Link",
    "Mission",
    "Packing",
    "Payload",
    "RegionEntry",
    "camera_named",
    "load_mission",
    "mission_text",
    "write_mission_template",
]
