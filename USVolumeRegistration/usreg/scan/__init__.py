"""From what a caller passes to an ultrasound scan: its grey levels, sector, working grid and filters."""
