"""The on-board downlink queue: what each pass sends, and the packets and telecommands it uses."""
