"""The module's panel: its widgets, its state, and what it shows in the views."""
