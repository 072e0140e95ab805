"""The on-board anomaly detector: its training, and its scores on simulated defects."""
