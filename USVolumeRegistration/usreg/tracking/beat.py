class BeatGate:
    def filter(self, estimate, scan):
        return estimate
