"""Writing that leaves either the old files or the new ones, never half of one."""

import os
import shutil
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO

from crowdjax.errors import DataError

Content = str | Callable[[BinaryIO], None]
"""A file's text, to be written as UTF-8, or a function that writes to the open file."""


def replace_files(files: Mapping[str | os.PathLike[str], Content]) -> None:
    """Write each file beside its path, and then move all of them into place, or none."""
    targets = {path: Path(os.path.realpath(path)) for path in files}
    drafts, spares = (
        {path: target.parent / f".{uuid.uuid4().hex}.part" for path, target in targets.items()}
        for _ in range(2)
    )
    touched = []
    try:
        for path, content in files.items():
            if os.path.exists(targets[path]) and not targets[path].is_file():
                raise DataError(f"Cannot write {path}: it is a folder or a device. Name a file.")
            with drafts[path].open("xb") as file:
                if isinstance(content, str):
                    file.write(content.encode())
                else:
                    content(file)
                file.flush()
                os.fsync(file.fileno())
            if len(files) > 1 and targets[path].exists():
                _keep(targets[path], spares[path])
        for path in files:
            if len(files) > 1:  # the move of a single file is atomic, and is never undone
                touched.append(path)
            drafts[path].replace(targets[path])
        touched = []
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        for moved in (one for one in touched if not drafts[one].exists()):
            if spares[moved].exists():
                spares[moved].replace(targets[moved])
            else:
                targets[moved].unlink()
        for leftover in filter(os.path.exists, (*drafts.values(), *spares.values())):
            leftover.unlink()


def _keep(target: Path, spare: Path) -> None:
    """Give a file a second name, from which it can be put back."""
    try:
        os.link(target, spare)
    except OSError:  # not every file system has hard links
        shutil.copy2(target, spare)
