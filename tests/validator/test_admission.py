"""A validator takes no more than it has room for."""

import asyncio

import pytest

from kfc_runtime.capacity import Capacity
from kfc_runtime.home import Home
from kfc_validator import service
from kfc_validator.admission import GuestSlots
from kfc_validator.kernel.tasks import scope


@pytest.mark.parametrize(
    ("cores", "gib", "expected"), [(1, 64, 1), (2, 24, 2), (8, 16, 4), (8, 5, 2), (8, 1, 1), (128, 512, 8)]
)
def test_validations_follow_cores_and_memory(cores, gib, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(service, "capacity", lambda: Capacity(cores, gib << 10))
    assert {worker.concurrency for worker in service.create(Home(tmp_path, tmp_path)).workers} == {expected}


def test_a_setting_overrides_them(tmp_path, monkeypatch):
    monkeypatch.setenv("KFC_VALIDATOR_CONCURRENCY", "11")
    assert {worker.concurrency for worker in service.create(Home(tmp_path, tmp_path)).workers} == {11}


async def groups_of(capacity, sizes):
    """Which guests run together, if all that run end at once."""
    slots, groups, ending = GuestSlots(capacity), [[]], [asyncio.Event()]

    async def guest(size):
        async with slots.taken(size):
            groups[-1].append(size)
            await ending[-1].wait()

    guests = asyncio.gather(*map(guest, sizes))
    while not guests.done():
        for _ in range(50):
            await asyncio.sleep(0)
        groups.append([])
        ending.append(asyncio.Event())
        ending[-2].set()
    return list(filter(None, groups))


@pytest.mark.parametrize(
    ("capacity", "expected"),
    [
        (Capacity(2, 65536), [[512, 512], [512]]),
        (Capacity(8, 4096), [[1024, 1024], [1024]]),
        (Capacity(8, 4096), [[512], [8192], [512, 512]]),
    ],
    ids=["cores", "memory", "a large guest runs alone, in its turn"],
)
async def test_guests_wait_for_room(capacity, expected):
    assert await groups_of(capacity, [size for group in expected for size in group]) == expected


@pytest.mark.parametrize(("cores", "at_once"), [(0, 7), (0.5, 4), (0.9, 2), (2, 2)])
async def test_guests_that_use_little_of_their_cores_let_others_in(cores, at_once):
    slots, running = GuestSlots(Capacity(2, 65536)), []

    async def guest():
        async with slots.taken(512) as slot:
            running.append(slot)
            await asyncio.sleep(0)
            slot.needs(cores)
            await asyncio.Event().wait()

    async with scope() as tasks:
        for _ in range(10):
            tasks.start(guest())
        for _ in range(200):
            await asyncio.sleep(0)
        assert len(running) == at_once
