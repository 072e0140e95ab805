"""From pixels to a verdict: pass 1's survey, the integer network and the decision."""
