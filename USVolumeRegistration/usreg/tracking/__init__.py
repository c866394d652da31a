"""Volumes over time: cardiac phase, loops against loops, and following the probe live."""
