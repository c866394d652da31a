"""What the slice views and the 3D view show. Nothing here moves a node of the user's."""
