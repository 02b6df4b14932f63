"""How far a learner has come. It is kept in a JSON file beside their C file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from tiers.dispatch.storage import read_json, write_json
from tiers.learn.track.speed import Speed
from tiers.learn.track.stages import stage

FORMAT, VERSION = "gemm-tiers-track", 1


@dataclass
class Progress:
    """The stage that the learner is at, and their best speed at each stage."""

    stage: int = 1
    speeds: dict[int, Speed] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read `path`. If there is no such file, the learner is at the start."""
        if not path.exists():
            return cls()
        try:
            stored = read_json(path, FORMAT, VERSION)
            speeds = {
                stage(row["stage"]).number: Speed(float(row["gflops"]), float(row["share"]))
                for row in stored["speeds"]
            }
            return cls(stage(stored["stage"]).number, speeds)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"cannot read your progress from {path} ({type(error).__name__}: {error}). "
                "Without that file you keep your code, and lose only the recorded speeds."
            ) from None

    def save(self, path: Path) -> None:
        """Write `path`."""
        rows = [{"stage": key, **speed._asdict()} for key, speed in sorted(self.speeds.items())]
        write_json(path, FORMAT, VERSION, {"stage": self.stage, "speeds": rows})
