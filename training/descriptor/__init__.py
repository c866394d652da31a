"""The default network, trained without labels on pairs of views of one scene."""
