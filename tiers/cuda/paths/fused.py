"""What all paths have in common: the epilogue is compiled for the job."""

from dataclasses import dataclass
from typing import Any

from tiers.cuda.step import Step
from tiers.gpu.job import Job


@dataclass(frozen=True)
class FusedStep(Step):
    """A kernel that is compiled for one dtype of operands, one of results, and one activation."""

    def macros(self, job: Job) -> dict[str, Any]:
        assert job.a
        activation = (job.activation or "none").upper()
        compiled_in = {"ELEMENT": job.a.dtype, "RESULT": job.out.dtype, "ACTIVATION": activation}
        return super().macros(job) | compiled_in
