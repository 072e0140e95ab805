"""The HT cleanup pass of ITU-T T.814, whose clause numbers and names these modules use."""
