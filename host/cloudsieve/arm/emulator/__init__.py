"""The emulated ARM926EJ-S board and its cycle model."""
