"""The name of a package in an index. No name that passes could be taken for a flag, a path or a URL."""

import re
from typing import NamedTuple

_NPM_WORD = r"[A-Za-z0-9][A-Za-z0-9._~-]*"
_NAMES = {
    "npm": re.compile(rf"(@{_NPM_WORD}/)?{_NPM_WORD}"),
    "pypi": re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?(\[[A-Za-z0-9][A-Za-z0-9,._-]*\])?"),
}
_VERSIONS = {
    "npm": re.compile(r"[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?"),
    "pypi": re.compile(
        r"([0-9]+!)?[0-9]+(\.[0-9]+)*([._-]?(a|b|c|rc|alpha|beta|post|dev)[._-]?[0-9]*)*(\+[a-z0-9.]+)?"
    ),
}
_ARCHIVE = re.compile(r"(?i).*\.(whl|zip|tar|tgz|tbz|txz|tlz|gz|bz2|xz|zst|lz|lzma)(\[.*)?")
_LONGEST = 250


def is_package(text: str) -> bool:
    return text.lower().startswith(("npm:", "pypi:"))


class Package(NamedTuple):
    kind: str
    """`npm` or `pypi`."""
    name: str
    version: str | None = None
    """None for the latest."""

    @classmethod
    def parse(cls, text: str) -> "Package":
        """Raises ValueError with a cause that does not quote the text."""
        found = re.fullmatch(r"((?i:npm|pypi)):(.+?)(?:(?:@|==)(.*))?", text.strip())
        if not found or len(text) > _LONGEST:
            raise ValueError("write a package as npm:NAME or pypi:NAME, with @VERSION after it to pin one")
        kind, name, version = found[1].lower(), found[2], found[3]
        if not _NAMES[kind].fullmatch(name) or _ARCHIVE.fullmatch(name):
            raise ValueError("this is not the name of a package. It cannot be a flag, a file or a URL")
        return cls(kind, name) if version in (None, "latest") else cls(kind, name).at(version)

    def at(self, version: str) -> "Package":
        if len(version) > 64 or not _VERSIONS[self.kind].fullmatch(version) or _ARCHIVE.fullmatch(version):
            raise ValueError("a version must be one exact release, such as 1.2.3")
        return self._replace(version=version)

    @property
    def unversioned(self) -> str:
        return f"{self.kind}:{self.name}"

    def __str__(self) -> str:
        return self.unversioned + (f"@{self.version}" if self.version else "")
