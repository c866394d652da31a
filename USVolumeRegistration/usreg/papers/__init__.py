"""The two published networks, as their authors describe them."""
