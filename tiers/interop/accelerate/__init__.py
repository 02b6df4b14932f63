"""`accelerate`: our kernels behind `@` and `numpy.matmul`, in code that does not import us.

`numpy.matmul` is a ufunc. It does the broadcasting, casting and checking itself, and then calls an
*inner loop*, a C function for one dtype, on a stack of matrices. A library may replace those loops.

    rule.pxd     which products we take, and which we leave to NumPy's own loop
    loops.pyx    the replacement loops, and the block that installs them
    errors.py    which of them NumPy must repeat, to give its floating-point warnings
    entries.h    one C function for each dtype, as NumPy wants
    tally.h      the count of products that `gemm-tiers run` reports
"""

import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import ContextDecorator
from functools import wraps
from typing import Any, TypeVar, cast

from tiers.interop.accelerate.loops import Block

Function = TypeVar("Function", bound=Callable[..., Any])


class accelerate(Block, ContextDecorator):
    """Inside this block, ``a @ b`` and `numpy.matmul` run on our kernels where those are faster.

    It holds for the whole process, so also for other threads and inside other libraries. Blocks
    may nest or overlap, and NumPy's own loops return when the last one ends. If this version of
    NumPy does not allow it, it warns and changes nothing.

    It also serves as a decorator. It then holds until a function or a coroutine returns, and for a
    generator of either kind from each request for an item until that is yielded.

    Results keep their dtype and layout, and integers their values. Floats are summed in another
    order. Floating-point warnings are NumPy's, and follow `numpy.errstate`.

    Examples
    --------
    >>> import numpy as np, tiers
    >>> edges = np.ones((200, 200), np.int64)
    >>> with tiers.accelerate():
    ...     walks = np.linalg.matrix_power(edges, 3)
    >>> int(walks[0, 0])
    40000
    """

    __module__ = "tiers"

    def __call__(self, function: Function) -> Function:
        """Return a function of the same kind, whose body runs inside this block."""
        if inspect.isasyncgenfunction(function):
            wrap = _async_generator
        elif inspect.iscoroutinefunction(function):
            wrap = _coroutine
        elif inspect.isgeneratorfunction(function):
            wrap = _generator
        else:
            return super().__call__(function)
        return cast(Function, wraps(function)(wrap(self, function)))


def _coroutine(block: Block, function: Any) -> Any:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with block:
            return await function(*args, **kwargs)

    return wrapper


# `yield from` inside the block would leave it open for as long as the generator is suspended. So
# these two hand on what the caller sends or throws, one step at a time.


def _generator(block: Block, function: Any) -> Any:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        resume, value = inner.send, None
        while True:
            try:
                with block:
                    item = resume(value)
            except StopIteration as stop:
                return stop.value
            try:
                resume, value = inner.send, (yield item)
            except BaseException as error:
                resume, value = inner.throw, error

    return wrapper


def _async_generator(block: Block, function: Any) -> Any:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        # An event loop closes the unfinished generators that it knows of, all at once. It must not
        # learn of the inner one, which the wrapper closes.
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
        step = inner.asend(None)
        sys.set_asyncgen_hooks(*hooks)
        while True:
            try:
                with block:
                    item = await step
            except StopAsyncIteration:
                return
            try:
                step = inner.asend((yield item))
            except BaseException as error:
                step = inner.athrow(error)

    return wrapper
