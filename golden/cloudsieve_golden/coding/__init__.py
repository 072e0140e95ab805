"""The wavelets, the HT coder and what spends bytes: all that turns pixels into packets."""
