"""How often upsets come, so that a campaign's counts can be given as scenes spoilt a year."""

UPSETS_A_BIT_A_YEAR = 4e-7 * 365  # Commercial SRAM in low orbit; a rough figure.
WORKING_SHARE = 10 / (24 * 60)  # Ten minutes a day.
SCENES_A_DAY = 200  # Strips of 4,096 x 40,000, in those ten minutes.
CONFIGURATION_BITS = 15_100_000  # Of an ECP5-85F.
ESSENTIAL_SHARE = 0.1  # Of those bits, the most that are thought to matter to a design.


def passing(bits: float) -> float:
    """Scenes a year that meet an upset in so many bits, which each scene writes anew."""
    return bits * UPSETS_A_BIT_A_YEAR * WORKING_SHARE


def lasting(bits: float) -> float:
    """Likewise for upsets that stay until a daily reload, and so for half a day on average."""
    return bits * UPSETS_A_BIT_A_YEAR * SCENES_A_DAY / 2
