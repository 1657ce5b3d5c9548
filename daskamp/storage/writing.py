"""Write a chunk on the thread that computed it.

zarr hands every write to one event loop for the whole process. Tasks then queue behind each
other's copies and checksums, which costs a job that writes codes a tenth of its time.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any

from zarr.storage import LocalStore

from daskamp.arrays import Array


class _OnThisThread(ThreadPoolExecutor):
    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        done = Future[Any]()
        done.set_result(function(*arguments, **named))
        return done


def write_chunk(array: Any, region: Any, values: Array) -> None:
    # A remote store's connections belong to zarr's loop, and a notebook's thread has its own.
    if not isinstance(array.store, LocalStore) or asyncio._get_running_loop():
        array[region] = values
        return
    with closing(asyncio.new_event_loop()) as loop:
        loop.set_default_executor(_OnThisThread())
        loop.run_until_complete(array.async_array.setitem(region, values))
