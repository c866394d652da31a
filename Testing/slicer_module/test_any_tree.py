"""Over random transform trees and random series of clicks, a known motion is placed exactly or refused."""

import random
from functools import partial

import numpy as np
import pytest

import usreg
from Testing.slicer_module.places import relative, rigid, same_place, snapshot, to_world
from Testing.slicer_module.scenes import add_roi, add_transform, add_volume
from USVolumeRegistrationLib.scene.change import Change
from USVolumeRegistrationLib.scene.placement import place
from USVolumeRegistrationLib.scene.request import Request


@pytest.mark.parametrize("seed", range(40))
def test_any_tree(logic, seed):
    rng = random.Random(seed)

    def motion():
        return rigid(rng.uniform(10, 170), [rng.gauss(0, 1) for _ in "xyz"], [rng.gauss(0, 50) for _ in "xyz"])

    tiny = usreg.Volume(np.ones((3, 3, 3), np.uint8), np.eye(4))
    ct, *ultrasound = (add_volume(tiny, name) for name in ("ct", "a", "b", "c"))
    mask, transforms = add_roi((0, 0, 0), (9, 9, 9)), []
    for node in (*(add_transform(motion()) for _ in range(5)), ct, *ultrasound, mask):
        if parent := rng.choice([None, *transforms]):
            node.SetAndObserveTransformNodeID(parent.GetID())
        if node.IsA("vtkMRMLTransformNode"):
            transforms.append(node)

    output, placed = None, 0
    while placed < 5:
        fixed, moving = rng.sample(ultrasound, 2)
        output, follows = rng.choice([output, output, None, rng.choice(transforms)]), rng.random() < 0.5
        request = Request(fixed, moving, output, ct, follows, movingMask=rng.choice([None, mask]))
        try:
            logic.check(request)
        except usreg.InputError:
            assert output
            continue
        truth, before, still = motion(), snapshot(), moving if follows else ct
        fusion, mask_pose, spot = relative(ct, fixed), relative(moving, mask), to_world(still)
        change = Change(output, partial(place, request, truth))
        change.showBefore(True)
        assert before[0].items() <= snapshot()[0].items()
        change.showBefore(False)

        assert same_place(relative(fixed, moving), truth)
        assert same_place(relative(ct, fixed), fusion)
        assert same_place(to_world(still), spot)
        assert not request.movingMask or same_place(relative(moving, mask), mask_pose)
        others = {key: value for key, value in before[1].items() if key != change.output.GetID()}
        assert all(snapshot()[1][key] == value for key, value in others.items())
        placed += 1
        if rng.random() < 0.3:
            change.undo()
            assert snapshot() == before
        else:
            output = change.output
