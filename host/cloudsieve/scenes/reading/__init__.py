"""From a path to a scene: the readers, the choice of bands and their samples."""
