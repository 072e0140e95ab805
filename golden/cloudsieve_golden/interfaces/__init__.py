"""How the processors are spoken to: the core's registers and the serial link."""
