"""Reading a kernel's tree from outside the sandbox."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from kfc_validator.kernel.build.options import Options
from kfc_validator.kernel.slim.kbuild import read_build


@dataclass(frozen=True)
class Sources:
    root: Path

    def has(self, path: str) -> bool:
        """The tree is not trusted, so no path or link may lead out of it."""
        real = os.path.realpath(self.root / path)
        return real.startswith(os.path.realpath(self.root) + os.sep) and Path(real).is_file()

    def read(self, path: str) -> str:
        return (self.root / path).read_text(encoding="latin-1") if self.has(path) else ""

    def compiled(self, options: Options) -> list[str]:
        """The C files that these options build."""
        return [path for path in read_build(self.read, options).files if (self.root / path).is_file()]

    @property
    def version(self) -> tuple[int, ...]:
        """Such as (6, 1). Empty if the Makefile does not say."""
        return tuple(map(int, re.findall(r"^(?:VERSION|PATCHLEVEL) *= *(\d+)", self.read("Makefile"), re.MULTILINE)))
