"""The child process in which the engine runs. The child imports this package too, so it imports nothing."""
