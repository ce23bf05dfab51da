"""Which of this machine's folders a project's commands need in order to run the programs on PATH."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from kfc_workspace.confine import is_system
from kfc_workspace.rooms.room import is_python_environment

_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "share")
# A folder that holds one of these is one tool's installation: Go, a JDK, Maven, Homebrew, a version manager.
_INSTALLATION_MARKS = ("pkg/tool", "jmods", "lib/modules", "boot", "Cellar", "shims")
_SYSTEM_CONFIG = (
    *("hosts", "nsswitch.conf", "services", "protocols", "mime.types", "fonts", "ssl/certs", "ssl/openssl.cnf"),
    *("java*", "maven", "gradle", "bazel", "php", "python3*", "perl"),
)
_MANAGERS = {
    "RUSTUP_HOME": ".rustup",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "VOLTA_HOME": ".volta",
}
_NEVER = ("/proc", "/sys", "/dev", "/run", "/etc", "/src", "/kfc")
_KEY_FOLDERS = (".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".config/kfc", ".config/gh", ".config/gcloud")
_SECRET_NAME = re.compile(r"^\.(env|git$|ssh|aws|gnupg|netrc|pypirc)|^id_|secret|token|credential|passw|\.(key|pem)$")
_CODE_NAME = re.compile(r"\.(py|pyc|h|hpp|js|rb|a|so[.\d]*|egg-info|dist-info)$")
_CONFIG_FILES = (
    *("pip.conf", ".condarc", "condarc", ".npmrc", "etc/npmrc", "conda-meta/state"),
    *("config", "config.toml", "settings.xml", "conf/settings.xml", "bazelrc"),
)
_SECRET_TEXT = re.compile(rb"(?i)token|password|passphrase|secret|_auth|bearer|api.?key|://[^/\s]*@|/t/")
_MAX_LINKS = 20


class Toolchains:
    """Gathers paths. Never a home folder as a whole, and nothing of the user's own project."""

    def __init__(self, project: Path | None, private: Iterable[Path]) -> None:
        self._home = Path(os.environ.get("HOME") or Path.home())
        self._project = project
        self._private = list(private)
        self._paths: set[Path] = set()
        self._visited: set[Path] = set()
        self.caches: list[Path] = []
        self.variables: dict[str, str] = {}

    def add_search_path(self, folders: Iterable[Path], programs: Iterable[str]) -> None:
        folders = list(folders)
        for folder in folders:
            self._add_program_folder(folder)
        search = os.pathsep.join(map(str, folders))
        for found in filter(None, (shutil.which(name, path=search) for name in programs)):
            self._add_program(Path(found))
        self._paths.update(path for pattern in _SYSTEM_CONFIG for path in Path("/etc").glob(pattern))
        for variable, default in _MANAGERS.items():
            if os.path.isdir(folder := self._place(variable, default)):
                self.add(folder)
                self.variables[variable] = str(folder)
        base = self._place("PYTHONUSERBASE", ".local")
        if packages := list(base.glob("lib/python3*/site-packages")):
            self.add(*packages)
            self.variables["PYTHONUSERBASE"] = str(base)

    def add_package_caches(self, system: str) -> None:
        cargo = self._place("CARGO_HOME", ".cargo")
        if system in ("cargo", "custom", "make") and cargo.is_dir():
            self.variables["CARGO_HOME"] = str(cargo)
            self.caches += [cargo / "registry", cargo / "git"]
            self.add(cargo / "config.toml", cargo / "config")
        gopath = os.environ.get("GOPATH", "").partition(":")[0] or "go"
        places = {
            ("go", "GOMODCACHE"): f"{gopath}/pkg/mod",
            ("gradle", "GRADLE_RO_DEP_CACHE"): ".gradle/caches",
            ("dotnet", "NUGET_PACKAGES"): ".nuget/packages",
        }
        for (user, variable), default in places.items():
            place = self._place(variable, default)
            if system in (user, "custom", "make") and place.is_dir() and self._may_show(place):
                self.variables[variable] = str(place)
                self.caches.append(place)
        if system in ("gradle", "custom"):
            # Java takes the home folder from /etc/passwd, not from $HOME.
            self.variables["GRADLE_USER_HOME"] = "/tmp/.gradle"
        if system in ("maven", "custom") and (repository := self._home / ".m2/repository").is_dir():
            self.variables["MAVEN_OPTS"] = f"-Dmaven.repo.local={repository}"
            self.caches.append(repository)

    def add(self, *paths: Path) -> None:
        for path in paths:
            if os.path.exists(path) and self._may_show(path.resolve()):
                self._paths.update(filter(self._may_show, (path, path.resolve())))

    def paths(self) -> list[Path]:
        return sorted(path for path in self._paths if self._paths.isdisjoint(path.parents))

    def secrets(self) -> list[Path]:
        """What must be hidden among the paths."""
        shown = [*self._paths, *self.caches]
        found = {path for path in self._private if any(path.is_relative_to(folder) for folder in shown)}
        for path in self._paths:
            if not path.is_relative_to("/etc"):
                found.update(entry for entry in _entries(path) if _has_secret_name(entry))
            candidates = [path] if path.name in _CONFIG_FILES else [path / name for name in _CONFIG_FILES]
            found.update(filter(_has_secret_text, candidates))
        return sorted(path for path in found if found.isdisjoint(path.parents) and not path.is_symlink())

    def _place(self, variable: str, default: str) -> Path:
        """The default starts at the home folder."""
        return Path(os.environ.get(variable) or self._home / default)

    def _may_show(self, path: Path) -> bool:
        home = self._home
        shared = (home, home.resolve(), home / ".local/share", home / ".config", Path("/var/tmp"))
        if not path.is_absolute() or path == Path("/tmp") or any(folder.is_relative_to(path) for folder in shared):
            return False
        if any(path.is_relative_to(home / name) for name in _KEY_FOLDERS):
            return False
        if any(map(path.is_relative_to, _NEVER)) or (self._project and path.is_relative_to(self._project)):
            return False
        return not is_system(path)

    def _add_program_folder(self, folder: Path) -> None:
        if folder in self._visited or not os.path.isdir(folder):
            return
        self._visited.add(folder)
        self.add(folder)
        if folder.name in ("bin", "sbin", "shims", "condabin"):
            self._add_prefix(folder.parent)
        if folder.resolve() != folder:
            self._add_program_folder(folder.resolve())
        if not is_system(folder) or folder.is_relative_to("/usr/local"):
            for entry in _entries(folder):
                if entry.is_symlink():
                    self._add_program(entry)

    def _add_prefix(self, prefix: Path) -> None:
        if is_python_environment(prefix) or any(os.path.exists(prefix / mark) for mark in _INSTALLATION_MARKS):
            self.add(prefix)
            # A version manager's versions may be links to anywhere.
            for version in filter(Path.is_symlink, _entries(prefix / "versions")):
                self._add_program_folder(version / "bin")
            if base := re.search(r"(?m)^home *= *(.+?)\s*$", os.fsdecode(_start_of(prefix / "pyvenv.cfg"))):
                # A tree can bring a pyvenv.cfg that names any folder.
                for python in Path(base[1]).glob("py*"):
                    self._add_program_folder(python.parent)
        elif prefix not in (self._home, self._home / ".local"):
            self.add(*(prefix / name for name in _BESIDE_BIN))

    def _add_program(self, program: Path) -> None:
        """Follows it to where it is installed, link by link, and then to its interpreter."""
        for _ in range(_MAX_LINKS):
            if not program.is_symlink():
                break
            program = Path(os.path.normpath(program.parent.resolve() / program.readlink()))
            if program.parent.name == "bin":
                self._add_program_folder(program.parent)
            elif os.path.isfile(program) and os.access(program, os.X_OK):
                self.add(program)
            if "node_modules" in program.parts:
                self.add(Path(*program.parts[: program.parts.index("node_modules") + 1]))
        if shebang := re.match(rb"#! *(/\S+)", _start_of(program, 256)):
            self._add_program_folder(Path(os.fsdecode(shebang[1])).parent)


def _entries(folder: Path) -> Iterator[Path]:
    try:
        yield from folder.iterdir()
    except OSError:
        return


def _start_of(file: Path, size: int = 1 << 16) -> bytes:
    if not os.path.isfile(file) or not os.access(file, os.R_OK):
        return b""
    with file.open("rb") as opened:
        return opened.read(size)


def _has_secret_name(path: Path) -> bool:
    if not _SECRET_NAME.search(path.name.lower()) or _CODE_NAME.search(path.name):
        return False
    return path.name.startswith(".") or (os.path.isfile(path) and not os.access(path, os.X_OK))


def _has_secret_text(file: Path) -> bool:
    return bool(_SECRET_TEXT.search(re.sub(rb"(?s)<!--.*?-->", b"", _start_of(file))))
