"""Writing that leaves either the old file or the new one, never half of one."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from crowdjax.errors import DataError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write beside `path`, and move into place only if the block ends well."""
    with _refusing(path):
        target = _target(path)
        draft = _beside(target)
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def replace_together(writers: Mapping[Path, Callable[[Path], None]]) -> None:
    """Replace all of the files or none. Each one's writer is given a path beside it to write."""
    targets = {path: _target(path) for path in writers}
    drafts, spares = ({path: _beside(t) for path, t in targets.items()} for _ in range(2))
    touched = []
    try:
        for path, write in writers.items():
            with _refusing(path, drafts[path]):
                write(drafts[path])
                _keep(targets[path], spares[path])
        for path in writers:
            touched.append(path)
            with _refusing(path):
                drafts[path].replace(targets[path])
    except BaseException:
        for path in (path for path in touched if not drafts[path].exists()):
            if spares[path].exists():
                spares[path].replace(targets[path])
            else:
                targets[path].unlink()
        raise
    finally:
        for leftover in (*drafts.values(), *spares.values()):
            leftover.unlink(missing_ok=True)


def _target(path: str | os.PathLike[str]) -> Path:
    target = Path(os.path.realpath(path))
    if os.path.exists(target) and not target.is_file():
        raise DataError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    return target


def _beside(target: Path) -> Path:
    return target.with_name(f".{uuid.uuid4().hex}.part")


def _keep(target: Path, spare: Path) -> None:
    """Give a file a second name, from which it can be put back."""
    if target.exists():
        try:
            os.link(target, spare)
        except OSError:  # not every file system has hard links
            shutil.copy2(target, spare)


@contextmanager
def _refusing(path: str | os.PathLike[str], draft: Path | None = None) -> Iterator[None]:
    """Turn a failure to write into a refusal that names `path`, and not its draft."""
    try:
        yield
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror}.") from error
    except DataError as error:
        if draft is None:
            raise
        raise DataError(str(error).replace(str(draft), str(path))) from error
