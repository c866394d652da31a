"""Pictures, plots and tables of results."""
