"""How often a wrong result in a CT is trusted, and a right one rejected, under each condition of `ct_cases`."""

from dataclasses import replace

import numpy as np

from benchmarks import ct_cases
from benchmarks.ct_chests import OtherScanner
from benchmarks.pairs import generator
from usreg.simulation import Heart
from usreg.simulation.chest import Chest
from usreg.trust.ct import LIMIT_MM

KINDS = {
    "3D": ("same phase", "systole", "spacing", "beat", "part", "moved"),
    "2D": ("systole", "spacing", "turned", "gated part", "beat", "turned loop", "alike", "part", "moved"),
    "slice": ("systole", "spacing", "beat", "part"),
}


def measure(chests: dict[str, Chest], count: int, seed: int) -> None:
    """`count` images for each row, or twice as many slices. A loop or a gated CT counts as two."""
    print("\n| Given | Condition | Cases | Right and trusted | Right but rejected | Wrong but trusted ", end="")
    print("| Within the expected error |\n" + "|---" * 7 + "|")
    for form, kinds in KINDS.items():
        for kind in kinds:
            patients = [one for one in chests.values() if kind not in ct_cases.OTHER_CT or isinstance(one.body, Heart)]
            cases = max(count * (1 + (form == "slice")) // (1 + (kind in ct_cases.LOOPS or "gated" in kind)), 1)
            rows = []
            for number in range(cases):
                rng, chest = generator("misleading", seed, form, kind, number), patients[number % len(patients)]
                scanner = replace(OtherScanner.random(rng), rays=(40, 42, 96))
                case = ct_cases.draw(kind, form, chest, chest, scanner, rng)
                result = case.run(same_phase=kind in ct_cases.STATED)
                rows.append((case.error_mm(result), result.expected_error_mm, result.trusted))
            errors, expected, verdicts = np.array(rows).T
            right, trusted = errors <= LIMIT_MM, verdicts > 0
            counts = [(right & trusted).sum(), (right & ~trusted).sum(), (~right & trusted).sum()]
            covered = f"{(trusted & (errors <= expected)).sum()}/{trusted.sum()}"
            cells = form, (ct_cases.IMAGES | ct_cases.LOOPS)[kind], cases, *counts, covered
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)
