"""Stands in for Slicer's `SampleData` module."""

from types import SimpleNamespace

sources = {}


class SampleDataLogic:
    @staticmethod
    def registerCustomSampleDataSource(
        category="Custom", sampleName=None, uris=None, nodeNames=None, customDownloader=None, thumbnailFileName=None
    ):
        if uris is None:
            raise TypeError("'NoneType' object is not iterable")
        sources[sampleName] = SimpleNamespace(**locals())
