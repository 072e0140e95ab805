"""Generated scenes, and the frames that cameras would write of them."""
