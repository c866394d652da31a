"""The picture of any result, from the images as the caller passed them."""

from dataclasses import replace

from PIL.Image import Image

from usreg.ct.choices import Views, frames_shown
from usreg.ct.inputs import as_echo_planes
from usreg.recordings import Recording, Recordings
from usreg.reports.fusion import draw_fusion
from usreg.reports.picture import draw_picture
from usreg.result import Registration
from usreg.scan.echoes import as_volume_or_plane
from usreg.scan.inputs import SequenceSource, as_frames, as_sequence


def picture(fixed: SequenceSource, moving: SequenceSource, result: Registration) -> Image:
    """What `--picture` draws, of the images that `result` was found for. A notebook shows it, and `save` writes it."""
    if result.in_ct:
        fixed, number = as_sequence(fixed, "ultrasound"), int(result.signs.get("us_frame", 0))
        ct = frames_shown(fixed, moving, result)[1]
        return draw_fusion([plane[number] for plane in as_echo_planes(fixed)], ct, result)
    recordings = []
    for number, (role, source) in enumerate({"fixed": fixed, "moving": moving}.items()):
        frames = as_frames(source, role)
        chosen = result.options["frames"][number] if "frames" in result.options else list(range(len(frames)))
        recordings.append(Recording(tuple(as_volume_or_plane(frames[n], role) for n in chosen), chosen, {}))
    if "frame" in result.signs:  # a tracker names only the reference's frame
        result = replace(result, signs={"other_frame": 0} | result.signs)
    one, other = Recordings(recordings[0], recordings[1], paired="frame" not in result.signs).at_like_phases(result)
    return draw_picture(one.volume, other.volume, result)


def draw_views(views: Views, result: Registration) -> Image:
    """For the files of a command or a row, whose result counts the frames of the file."""
    loops = filter(None, (views.us, views.second_plane))
    shown = [replace(views, us=list(loop)).shown(result) for loop in loops]
    return draw_fusion([echo for echo, _ in shown], shown[0][1], result)
