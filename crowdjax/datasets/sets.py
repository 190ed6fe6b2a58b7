"""What each public set is, who collected it, and which files hold it."""

import csv
import tomllib
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple


class Pin(NamedTuple):
    """One file of a set, fixed by its commit and its checksum."""

    name: str
    repository: str
    commit: str
    path: str
    sha256: str

    @property
    def place(self) -> str:
        """Its path under a mirror, and under a cache too, so that a cache can serve as a mirror."""
        return f"{self.repository}/{self.commit}/{self.path}"


@dataclass(frozen=True)
class Entry:
    """A set of `sets.toml`. One with `attributes` joins others, which it names by attribute."""

    kind: str
    description: str
    sources: list[str]
    scale: list[int] | None = None
    classes: list[int] | None = None
    attributes: dict[str, str] | None = None

    @property
    def credit(self) -> str:
        """Who collected the labels, and what to cite."""
        return " ".join(_CATALOGUE["sources"][source] for source in self.sources)


_CATALOGUE = tomllib.loads((files(__package__) / "sets.toml").read_text("utf-8"))
SETS = {name: Entry(**fields) for name, fields in _CATALOGUE["sets"].items()}
with (files(__package__) / "pins.csv").open(encoding="utf-8") as _file:
    PINS = [Pin(**row) for row in csv.DictReader(_file)]
