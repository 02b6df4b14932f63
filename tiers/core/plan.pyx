"""`Plan`: what a tier has decided to do about a problem."""

cimport cython


@cython.no_gc
cdef class Plan:
    """How `gemm` would run a call. `explain` returns one.

    Attributes
    ----------
    tier : str
        The tier's full name, such as ``"packed:avx2"``.
    path : str
        How that tier covers the product. Its values may change between releases.
    kernel : str or None
        On `packed`, the function that does the arithmetic, and the format that it reads.
    declined : dict or None
        On `packed`, the paths that were tried first, and why each did not take the call.
    split : str
        How the work is shared between threads. Its values may change between releases.
    threads : int
        How many CPU threads share it.
    workspace_bytes : int
        The memory that the call needs beyond its operands and its result.
    reason : str
        Why this tier and this path.
    """

    def __init__(
        self, tier, path, reason, split="none", threads=1, workspace_bytes=0, kernel=None,
        declined=None,
    ):
        self.tier, self.path, self.reason = tier, path, reason
        self.kernel, self.declined = kernel, declined
        self.split, self.threads, self.workspace_bytes = split, threads, workspace_bytes

    cdef int describe(self, problem) except -1:
        """Only explain calls this, so a tier may leave its attributes until then."""
        return 0

    def __reduce__(self):
        # A tier's own kind of plan holds addresses, which mean nothing in another process.
        rest = self.split, self.threads, self.workspace_bytes, self.kernel, self.declined
        return Plan, (self.tier, self.path, self.reason, *rest)

    def __repr__(self):
        return (
            f"tier:      {self.tier}\n"
            f"path:      {self.path}{f' (kernel: {self.kernel})' if self.kernel else ''}\n"
            f"threads:   {self.threads} (split: {self.split})\n"
            f"workspace: {self.workspace_bytes:,} bytes\n"
            f"reason:    {self.reason}"
        )
