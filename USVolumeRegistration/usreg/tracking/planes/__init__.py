"""Following the probe in 2D and biplane images, which are found in the views of the map."""
