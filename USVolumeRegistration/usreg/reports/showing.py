"""The picture of any result, from the images as the caller passed them."""

from PIL.Image import Image

from usreg.ct.choices import frames_shown
from usreg.recordings import Recording, Recordings
from usreg.reports.fusion import draw_fusion
from usreg.reports.picture import draw_picture
from usreg.result import Registration
from usreg.scan.inputs import SequenceSource, as_frames, as_ultrasound


def picture(fixed: SequenceSource, moving: SequenceSource, result: Registration) -> Image:
    """What `--picture` draws, of the images that `result` was found for. A notebook shows it, and `save` writes it."""
    if result.in_ct:
        return draw_fusion(*frames_shown(fixed, moving, result), result)
    recordings = []
    for number, (role, source) in enumerate({"fixed": fixed, "moving": moving}.items()):
        frames = as_frames(source, role)
        chosen = result.options["frames"][number] if "frames" in result.options else list(range(len(frames)))
        recordings.append(Recording(tuple(as_ultrasound(frames[n], role) for n in chosen), chosen, {}))
    one, other = Recordings(recordings[0], recordings[1], paired="frame" not in result.signs).at_like_phases(result)
    return draw_picture(one.volume, other.volume, result)
