"""Finding an ultrasound image in a CT."""
