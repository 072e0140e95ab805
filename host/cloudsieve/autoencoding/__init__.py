"""The convolutional autoencoder that codes a band in an eighth of its values, on the ground."""
