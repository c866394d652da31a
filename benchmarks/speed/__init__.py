"""Time and memory of every feature, through every interface, and beside the peers. Linux only."""
