"""Scenes as users have them, read into what a camera's frame store would hold."""

from cloudsieve.scenes.capture import capture_of
from cloudsieve.scenes.maps.geotiff import write_scene
from cloudsieve.scenes.maps.regions import regions_of
from cloudsieve.scenes.reading.opening import files_of
from cloudsieve.scenes.reading.read import read_scene
from cloudsieve.scenes.scene import Band, Calibration, Scene
from cloudsieve.scenes.synthetic.landscape import generate_scene

__all__ = [
    "Band",
    "Calibration",
    "Scene",
    "capture_of",
    "files_of",
    "generate_scene",
    "read_scene",
    "regions_of",
    "write_scene",
]
