"""Work that ends with its caller's. Unlike `asyncio.TaskGroup`, it is not waited for, and errors come as they are."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from kfc_runtime.tasks import ended

T = TypeVar("T")


class Tasks(list[asyncio.Task[Any]]):
    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self.append(asyncio.create_task(work))
        return self[-1]


@asynccontextmanager
async def scope() -> AsyncIterator[Tasks]:
    tasks = Tasks()
    try:
        yield tasks
    finally:
        await ended(*tasks)


async def all_of(works: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    async with scope() as tasks:
        return await asyncio.gather(*map(tasks.start, works))
