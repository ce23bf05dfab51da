"""The small project that `kfcctl demo project` repairs. It needs nothing but Python."""

from pathlib import Path

TEST_ID = "tests.test_cache.CacheTest.test_updating_a_key_evicts_nothing"

_FILES = {
    ".kfc.json": """\
{
  "schema_version": 2,
  "system": "unittest",
  "target_test": [["python3", "-m", "unittest", "-v", "{test_id}"]],
  "regression_test": [["python3", "-m", "unittest", "-v"]]
}
""",
    "cache.py": '''\
"""A cache that forgets the least recently used key first."""

from collections import OrderedDict


class Cache:
    def __init__(self, capacity):
        if capacity < 1:
            raise ValueError("the capacity must be at least 1")
        self.capacity = capacity
        self._items = OrderedDict()

    def get(self, key, default=None):
        if key not in self._items:
            return default
        self._items.move_to_end(key)
        return self._items[key]

    def put(self, key, value):
        if len(self._items) >= self.capacity:
            self._items.popitem(last=False)
        self._items[key] = value
        self._items.move_to_end(key)

    def keys(self):
        """Oldest first."""
        return list(self._items)
''',
    "tests/__init__.py": "",
    "tests/test_cache.py": """\
import unittest

from cache import Cache


class CacheTest(unittest.TestCase):
    def setUp(self):
        self.cache = Cache(2)
        self.cache.put("a", 1)
        self.cache.put("b", 2)

    def test_a_new_key_evicts_the_oldest(self):
        self.cache.put("c", 3)
        self.assertEqual(self.cache.keys(), ["b", "c"])

    def test_reading_a_key_renews_it(self):
        self.assertEqual(self.cache.get("a"), 1)
        self.assertEqual(self.cache.keys(), ["b", "a"])

    def test_updating_a_key_renews_it(self):
        self.cache.put("a", 3)
        self.assertEqual(self.cache.keys(), ["b", "a"])

    def test_updating_a_key_evicts_nothing(self):
        self.cache.put("b", 3)
        self.assertEqual(self.cache.keys(), ["a", "b"])
""",
}


def write(folder: Path) -> Path:
    for name, text in _FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
