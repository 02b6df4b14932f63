"""Build it yourself: eight stages that take a learner's C file from three loops to a fast GEMM.

Read `stages` for what is asked and `track` for what a learner can do. `attempt` has the file
checked in other processes. `mistakes` and `tracing` explain a failure. `ideas` looks for
the stage's technique in a right file, `speed` times it, and `outcome` words it all.
"""

from tiers.learn.track.outcome import Outcome
from tiers.learn.track.stages import STAGES, Stage
from tiers.learn.track.track import Track

__all__ = ["STAGES", "Outcome", "Stage", "Track"]
