"""The default method: network, matching, Procrustes, and refinement patch by patch."""
