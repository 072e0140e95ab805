"""The stages that a pixel passes before the wavelet. Each takes one whole pixel a cycle."""
