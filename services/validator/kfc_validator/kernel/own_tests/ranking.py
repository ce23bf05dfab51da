"""Which files of the selftests are likeliest to run a change. Only a run tells whether they do."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from posixpath import dirname

from kfc_validator.kernel.arches import Arch, arch_of
from kfc_validator.kernel.build.options import Options
from kfc_validator.kernel.build.sources import Sources
from kfc_validator.kernel.own_tests import subject

ROOT = "tools/testing/selftests"

_SHELL = re.compile(r"#! *\S*(?:env +)?(?:ba)?sh\b")
_SUFFIXES = (".c", ".sh", "")
_MEASURES = re.compile(r"bench|perf_|_perf|stress")
_MEASURING = 0.3
"""Such a test takes long, and asserts little."""
_IN_PATH = 3
"""A word in a test's path says what it is for, and one in its text only what it uses."""
_MAINTAINED = 1.5
_LEAST_SHARE = 0.25
"""Of the best score."""


def is_script(text: str) -> bool:
    return bool(_SHELL.match(text))


def ranked(sources: Sources, options: Options, paths: Sequence[str], terms: Mapping[str, float]) -> dict[str, float]:
    """Scores by path under `ROOT`, the best first."""
    texts = {path: subject.words(text) for path, text in _programs(sources, arch_of(options))}
    having = Counter(word for found in texts.values() for word in found & terms.keys())
    usual_size = sum(map(len, texts.values())) / max(len(texts), 1)
    kept_with = [each for each in subject.kept_with(sources.read("MAINTAINERS"), paths) if each.startswith(f"{ROOT}/")]
    fitness = {folder: _fitness(sources, folder, options) for folder in set(map(dirname, texts))}

    def weight(found: set[str]) -> float:
        return sum(terms[word] * math.log((len(texts) + 1) / (having[word] + 1)) for word in found & terms.keys())

    def score(path: str) -> float:
        # As in BM25: a long file has many words by chance.
        by_text = weight(texts[path]) / (0.75 + 0.25 * len(texts[path]) / usual_size)
        is_maintained = subject.covers(kept_with, f"{ROOT}/{path}")
        by_words = by_text + _IN_PATH * (weight(named := subject.words(path.removesuffix(".sh"))))
        by_words += _IN_PATH / 2 * weight({word[:end] for word in named for end in range(3, len(word))} - named)
        share = (_MAINTAINED if is_maintained else 1) * (_MEASURING if _MEASURES.search(path) else 1)
        return by_words * fitness[dirname(path)] * share

    scores = sorted(((score(path), path) for path in texts), key=lambda each: (-each[0], each[1]))
    return {path: value for value, path in scores if value > _LEAST_SHARE * scores[0][0]}


def _programs(sources: Sources, arch: Arch) -> Iterator[tuple[str, str]]:
    """Those in C and shell, of the collections that `make kselftest` runs on this architecture."""
    makefile, root = sources.read(f"{ROOT}/Makefile"), sources.root / ROOT
    left_out = {folder.name for folder in sources.root.glob("arch/*")} - {arch.source}
    left_out.update(" ".join(re.findall(r"(?m)^SKIP_TARGETS *\??= *(.*)", makefile)).split())
    targets = " ".join(re.findall(r"(?m)^TARGETS *\+?= *([\w/ -]+)$", makefile)).split()
    folders = sorted(target for target in targets if target.partition("/")[0] not in left_out)
    for file in sorted({file for each in folders for file in (root / each).rglob("*") if file.suffix in _SUFFIXES}):
        path = str(file.relative_to(root))
        text = sources.read(f"{ROOT}/{path}")
        if text and (file.suffix == ".c" or is_script(text)):
            yield path, text


def _fitness(sources: Sources, folder: str, options: Options) -> float:
    """A collection's `config` is for all of its tests, so one may run although options are lacking."""
    wanted = re.findall(r"(?m)^CONFIG_(\w+)=[ym]", sources.read(f"{ROOT}/{folder}/config"))
    return 1 - 0.5 * sum(options.get(name) != "y" for name in wanted) / max(len(wanted), 1)
