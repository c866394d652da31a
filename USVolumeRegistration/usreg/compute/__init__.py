"""The device, regular grids and rigid motions. Nothing here knows about ultrasound."""
