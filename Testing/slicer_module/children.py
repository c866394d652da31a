"""The child processes of a host, and their files."""

from pathlib import Path


def interpreters(host):
    """The ids of the Python processes that this host's launcher started."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            command = (process / "cmdline").read_bytes()
        except OSError:
            continue
        if (
            f"USVolumeRegistrationLib.process.child\0{host.folder}".encode() in command
            and b"PythonSlicer" not in command
        ):
            found.append(int(process.name))
    return found


def voxel_files(host):
    return list(host.folder.glob("USVolumeRegistration-*/*"))
