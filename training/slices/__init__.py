"""Training the network that registers a 2D ultrasound image to a CT slice."""
