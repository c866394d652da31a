"""Tracking over OpenIGTLink: images come in, and poses with their verdicts go out.

pyigtl packs and unpacks the contents of messages. Its sockets are not used: they poll every 10 ms, copy a message anew
for each piece that arrives, and do not notice when the other end closes.
"""
