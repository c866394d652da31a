"""The networks that can be trained, and the presets that remake the shipped weights.

A network is a module with two functions:
    preprocessing(settings) -> Preprocessing
    make_task(settings, training_patients, held_out_patients, device) -> Task
Both lists of patients are empty where the simulator is the only source.
"""

from dataclasses import dataclass

from .run_folder import LATER_OPTIONS
from .trainer import Settings


@dataclass(frozen=True)
class Preset:
    settings: Settings
    files: tuple[str, ...] = ()
    """The only recordings of `--data` to use, each one patient. Empty: every patient's folder."""


NETWORKS = {
    "descriptor": ".descriptor.recipe",
    "thesis": ".thesis.recipe",
    "slices": ".slices.recipe",
}

_BRAINS = tuple(f"brain-us/resect-{n:02}.nii.gz" for n in range(1, 7))
_CHESTS = tuple(f"lidc-idri-{n:04}.nii.gz" for n in range(1, 4))
_PUBLIC = (*_BRAINS, *(f"ct/{name}" for name in _CHESTS))
_DESCRIPTOR = LATER_OPTIONS["descriptor"] | {"scenes": 1000, "simulated_share": 0.75, "ct_files": list(_CHESTS)}
_THESIS = LATER_OPTIONS["thesis"] | {
    "side": 128,
    "fitted": False,
    "filter": "bilateral",
    "phase": "end-diastole",
    "augment": False,
    "eased_start": False,
    "checkpointing": True,
    "simulated_patients": 26,
}
_COARSE = _THESIS | {"side": 16, "fitted": True, "augment": True, "eased_start": True, "checkpointing": False}
_REPEATED = _COARSE | {"passes": 8, "muon": True}
_SLICES = LATER_OPTIONS["slices"] | {
    "side": 128,
    "patients": 20,
    "pairs_a_patient": 200,
    "imagenet": "timm/resnet18.a1_in1k",
}
_SLICES_SMALL = _SLICES | {"side": 64}
_SLICES_FRESH = _SLICES_SMALL | {"fresh": True, "stages": 1, "passes": 4, "patients": 102, "pairs_a_patient": 25}

# Without --preset, a network takes the first of its presets here.
PRESETS = {
    "fine-tune": Preset(
        Settings(
            "descriptor",
            steps=1000,
            batch=8,
            learning_rate=1e-4,
            start="shipped",
            options=LATER_OPTIONS["descriptor"] | {"scenes": 400, "simulated_share": 0.5, "ct_files": []},
        )
    ),
    "descriptor": Preset(
        Settings(
            "descriptor",
            steps=7000,
            batch=3,
            learning_rate=3e-3,
            held_out=0.0,
            options=_DESCRIPTOR,
        ),
        files=_PUBLIC,
    ),
    # Adds the small network to the weights that --start names.
    "quick": Preset(
        Settings("descriptor", 6000, 8, 4e-3, held_out=0.0, start="shipped", options=_DESCRIPTOR | {"quick": True}),
        files=_PUBLIC,
    ),
    # 60 epochs of the thesis's 875 pairs of patches.
    "thesis": Preset(Settings("thesis", 3300, 16, 1e-3, mixed_precision=False, options=_THESIS)),
    # Another seed, so that its simulated patients are new to the shipped weights.
    "thesis-small": Preset(Settings("thesis", 360, 16, 1e-3, seed=1, mixed_precision=False, options=_COARSE)),
    "thesis-coarse": Preset(
        Settings("thesis", 2000, 32, 1e-3, options=_COARSE | {"filter": "any", "simulated_patients": 50})
    ),
    # Goes on from the weights of `thesis-coarse`, which --start names.
    "thesis-further": Preset(
        Settings(
            "thesis",
            steps=2400,
            batch=32,
            learning_rate=1.5e-3,
            validations=4,
            held_out=0.1,
            start="shipped",
            options=_REPEATED | {"filter": "any", "phase": "any", "simulated_patients": 80},
        )
    ),
    "thesis-fine-tune": Preset(
        Settings("thesis", 600, 16, 1e-3, seed=1, validations=2, start="shipped", options=_REPEATED)
    ),
    "slices": Preset(Settings("slices", 10_000, 32, 1e-3, held_out=0.1, options=_SLICES)),
    # The CT benchmark measures on the third chest, so it is left out.
    "slices-small": Preset(
        Settings("slices", 10_000, 16, 1e-3, held_out=0.0, options=_SLICES_SMALL),
        files=tuple(f"ct/{name}" for name in _CHESTS[:2]),
    ),
    "slices-fresh": Preset(
        Settings("slices", 2400, 16, 4e-3, validations=4, held_out=0.0, options=_SLICES_FRESH),
        files=tuple(f"ct/{name}" for name in _CHESTS[:2]),
    ),
}
