"""Campaigns that inject upsets or mutate the sources, to show what the checks catch."""
