"""What is known of the camera: its geometry, its calibration and its columns' flaws."""
