from typing import Any

from numpy.typing import NDArray

def host_view(x: object) -> NDArray[Any]: ...
