"""The flight program from outside: its mission, its export, and a handle on it as it runs."""
