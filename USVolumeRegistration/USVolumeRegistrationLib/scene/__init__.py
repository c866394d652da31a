"""Between Slicer's nodes and the engine's volumes and matrices."""
