"""From the received files to pictures for a GIS, with a STAC catalogue over them."""
