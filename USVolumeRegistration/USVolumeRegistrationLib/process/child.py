"""The child process: `PythonSlicer -m USVolumeRegistrationLib.process.child FOLDER DEVICE`.

It answers each line on its standard input with one on its standard output, and ends when its input closes.
"""

import os
import shutil
import sys
import threading
import traceback
from pathlib import Path
from queue import SimpleQueue
from typing import Any, BinaryIO

from usreg.errors import OUT_OF_MEMORY, InputError, is_out_of_memory
from USVolumeRegistrationLib.process.messages import Codec


def main(folder: Path, device: str) -> None:
    # Private copies of both pipes: libraries print, and on Windows loading one waits for any read of stdin.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    lines: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests, lines, folder), daemon=True).start()

    from usreg.registration import warm_up
    from USVolumeRegistrationLib.process.jobs import run

    warm_up(device)
    codec = Codec(folder)
    reply: dict[str, Any] = {"ready": True}
    while True:
        replies.write(codec.encode(reply))
        replies.flush()
        try:
            reply = {"value": run(**codec.decode(lines.get()))}
        except InputError as error:
            reply = {"error": str(error)}
        except Exception as error:
            traceback.print_exc()
            reply = {"error": OUT_OF_MEMORY if is_out_of_memory(error) else f"{type(error).__name__}: {error}"}


def _listen(requests: BinaryIO, lines: SimpleQueue[bytes], folder: Path) -> None:
    """End the process when the pipe closes, even in mid-job: PythonSlicer is a launcher, and a kill hits only that."""
    for line in requests:
        lines.put(line)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), sys.argv[2])
    except Exception:  # A normal exit would wait for the pipe that the listener holds.
        traceback.print_exc()
        os._exit(1)
