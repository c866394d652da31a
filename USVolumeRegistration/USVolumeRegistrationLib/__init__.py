"""The Slicer side of USVolumeRegistration. The child process imports this package too, so it imports nothing."""
