"""Work that released versions saved, named for their commits. All of it is simulated. Never save these files again."""

from pathlib import Path

STORED = Path(__file__).parent
