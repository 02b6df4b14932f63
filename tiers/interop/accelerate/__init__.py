"""`accelerate`: our kernels behind NumPy's products, in code that does not import us.

`matmul`, `vecdot`, `matvec` and `vecmat` are ufuncs. Each does the broadcasting, casting and
checking itself, and then calls an *inner loop*, a C function for one dtype, on a stack of matrices.
A library may replace those loops. `dot`, `inner` and `einsum` have none, so there we replace the
whole function. NumPy and pandas build their other products on these.

    rule.pxd     which products we take, and which we leave to NumPy
    hooks.pyx    the block, which installs our functions. It includes the .pxi files.
    entries.h    one C function for each name and dtype, as NumPy and Python want
    loops.pxi    our inner loops
    calls.pxi    our whole functions, and dots.pxi the work of `dot` and `inner`
    product.pxi  the call of `gemm`, and errors.py when NumPy must repeat it to give its warnings
    tally.py     the count of calls, and its report
"""

import inspect
import sys
import time
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import ContextDecorator, ExitStack
from functools import wraps
from typing import Any, TypeVar, cast

from tiers.interop.accelerate.hooks import Block, use_tally
from tiers.interop.accelerate.tally import Tally, report

Function = TypeVar("Function", bound=Callable[..., Any])
_extension = ExitStack()


class accelerate(Block, ContextDecorator):
    """Inside this block, NumPy's products run on our kernels where those are faster.

    Those are ``@``, `matmul`, `dot`, `inner`, `tensordot`, `einsum`, `vecdot`, `matvec` and
    `vecmat`, and what is built on them.

    It holds for the whole process, so also for other threads and inside other libraries. Blocks
    may nest or overlap, and NumPy's own code returns when the last one ends. If this version of
    NumPy does not allow it, it warns and changes nothing.

    It also serves as a decorator. It then holds until a function or a coroutine returns, and for a
    generator of either kind from each request for an item until that is yielded.

    Results keep their dtype and layout, and integers their values. Floats are summed in another
    order. Floating-point warnings are NumPy's, and follow `numpy.errstate`.

    Parameters
    ----------
    torch : bool
        Also take torch's float16 and bfloat16 products, where it has no fast kernel for this CPU.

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


def load_ipython_extension(shell: object) -> None:
    """``%load_ext tiers``: accelerate and count the products of every later cell."""
    tally, start = Tally(), time.perf_counter()
    _extension.enter_context(accelerate())
    _extension.callback(lambda: print(report(tally.read(), time.perf_counter() - start)))
    _extension.callback(use_tally, None)
    use_tally(tally)


def unload_ipython_extension(shell: object) -> None:
    """``%unload_ext tiers``: print the tally, and put NumPy's own products back."""
    _extension.close()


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
