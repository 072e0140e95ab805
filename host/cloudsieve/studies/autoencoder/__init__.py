"""The convolutional autoencoder paper: its study, and its coder for use on the ground."""
