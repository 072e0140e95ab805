"""The cloud model that flies: its training and its scores."""
