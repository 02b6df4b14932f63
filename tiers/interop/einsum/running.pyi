from typing import Any

def einsum(
    subscripts: Any,
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
    optimize: Any = True,
) -> Any: ...
def evaluate(subscripts: str, arrays: list[Any], out: Any) -> Any: ...
def offer(arguments: Any, options: Any, forced: bool) -> tuple[str | None, Any]: ...
