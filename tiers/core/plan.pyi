class Plan:
    tier: str
    path: str
    kernel: str | None
    declined: dict[str, str] | None
    split: str
    threads: int
    workspace_bytes: int
    reason: str
    def __init__(
        self,
        tier: str,
        path: str,
        reason: str,
        *,
        split: str = "none",
        threads: int = 1,
        workspace_bytes: int = 0,
    ) -> None: ...
