"""The network of Røise (2020), trained without labels through a spatial transformer."""
