"""The paper that compares U-Net encoders."""
