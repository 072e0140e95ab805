"""The paper on bit depth and cloud masks."""
