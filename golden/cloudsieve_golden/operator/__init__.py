"""What an operator sees and changes in orbit: housekeeping, settings and models."""
