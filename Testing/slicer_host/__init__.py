"""Slicer's real data model (slicer-core) and real Qt (PySide6), with stand-ins for the desktop shell.

Call `boot()` before importing the extension. docs/slicer-testing.md lists what is stood in for.
"""

from Testing.slicer_host.shell import Host, boot

__all__ = ["Host", "boot"]
