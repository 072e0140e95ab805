"""Whole missions: screening a queue of scenes, and choosing what each pass sends."""
