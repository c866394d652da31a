"""Training the networks of usreg. Run `python -m training --help`."""
