"""What several tests of the front ends share."""

import time
from contextlib import contextmanager

import pytest
from faults.system import ctrl_c_after


@contextmanager
def ctrl_c_stops():
    """Interrupt the block, and expect it to end soon. The clock is CPU time, which load spares."""
    start = time.process_time()
    ctrl_c_after(0.03)
    with pytest.raises(KeyboardInterrupt):
        yield
    assert time.process_time() - start < 1
