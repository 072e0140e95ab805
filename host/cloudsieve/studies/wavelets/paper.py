"""What the MobU-Net paper (on-board cloud detection for the ASRTU CubeSat) reports."""

LEVELS = (2, 3, 4)
TITLES = {
    "unet": "U-Net",
    "mobunet": "MobU-Net",
    "deconvnet": "Deconv-Net",
    "mobdeconvnet": "MobDeconv-Net",
}
WAVELET_TABLES = {"haar": (3, "Haar"), "53": (4, "LeGall 5/3"), "sym2": (5, "Symlet-2")}
TILE_SIDES = {2: 72, 3: 36, 4: 16}  # Of a 300x300 sub-scene's mLL, as the paper crops it.

# Tables 3 to 5: accuracy, recall and equation 5's F1, for each of `LEVELS`.
SCORES = {
    "haar": {
        "unet": ((0.9746, 0.8778, 0.9237), (0.9499, 0.875, 0.9108), (0.9479, 0.9608, 0.9543)),
        "mobunet": ((0.9706, 0.8085, 0.896), (0.9546, 0.7896, 0.8646), (0.9310, 0.8422, 0.884)),
        "deconvnet": ((0.953, 0.829, 0.887), (0.9522, 0.7886, 0.8627), (0.9352, 0.7536, 0.835)),
        "mobdeconvnet": ((0.953, 0.8045, 0.8725), (0.94, 0.737, 0.8235), (0.9279, 0.7194, 0.8103)),
    },
    "53": {
        "unet": ((0.9708, 0.8792, 0.9227), (0.964, 0.881, 0.921), (0.9651, 0.9272, 0.9458)),
        "mobunet": ((0.9619, 0.819, 0.8847), (0.9416, 0.7751, 0.8503), (0.9416, 0.7751, 0.8503)),
        "deconvnet": ((0.9559, 0.8176, 0.8814), (0.9455, 0.7371, 0.8284), (0.9254, 0.7144, 0.8063)),
        "mobdeconvnet": (
            (0.9397, 0.8387, 0.8863),
            (0.9316, 0.7224, 0.8138),
            (0.9137, 0.6385, 0.7517),
        ),
    },
    "sym2": {
        "unet": ((0.9644, 0.8828, 0.9218), (0.9436, 0.887, 0.9145), (0.9675, 0.7803, 0.8642)),
        "mobunet": ((0.9668, 0.852, 0.9058), (0.9567, 0.7019, 0.8097), (0.9382, 0.6838, 0.7911)),
        "deconvnet": ((0.9074, 0.8261, 0.8649), (0.9482, 0.7555, 0.8409), (0.93086, 0.6551, 0.769)),
        "mobdeconvnet": (
            (0.9376, 0.8236, 0.8769),
            (0.9427, 0.843, 0.8901),
            (0.8943, 0.7746, 0.8302),
        ),
    },
}

# Table 6: the time of a training step with Haar, for each of `LEVELS`; taken to be in seconds.
STEP_SECONDS = {
    "unet": (0.061, 0.049, 0.028),
    "mobunet": (0.125, 0.048, 0.031),
    "deconvnet": (0.065, 0.024, 0.015),
    "mobdeconvnet": (0.081, 0.020, 0.016),
}

# Table 7: by network and level, peak megabytes and seconds per megapixel on an i7.
COSTS = {
    ("unet", 0): (185.6096, 7.62),
    ("deconvnet", 0): (162.1826, 7.23),
    ("unet", 4): (2.0652, 0.053),
    ("mobunet", 4): (0.7133, 0.0378),
    ("deconvnet", 4): (0.5952, 0.058),
    ("mobdeconvnet", 4): (0.5073, 0.039),
}
