"""A scene's place on the ground, the regions in it, and GeoTIFF output."""
