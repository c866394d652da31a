"""Training the networks of usreg. Run `python -m training --help`.

pip installs this folder as `usreg.training`, so its modules import each other by relative names.
"""
