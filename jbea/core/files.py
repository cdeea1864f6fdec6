"""Files that jbea writes, and the names under which a result records those that it read."""

import contextlib
import csv
import errno
import io
import math
import os
import secrets
import stat
import sys
from pathlib import Path, PurePosixPath, PureWindowsPath

from jbea.results import Json

_MOST_LINKS = 40  # in a row, as on Linux


def write_whole(path: str | Path, content: bytes) -> None:
    """Replaces a file whole or not at all. A pipe or a device simply receives the content."""
    path = Path(path).expanduser()
    try:
        if (descriptor := _descriptor(path)) is not None:
            # Opening it anew would overwrite what has been printed, if that went to a file.
            sys.stdout.flush()
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(content)
        elif is_stream(path):
            path.write_bytes(content)
        else:
            _replace(Path(os.path.realpath(path)), content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def is_stream(path: Path) -> bool:
    """Whether the path is a pipe, a device or an open descriptor, which cannot be replaced."""
    return _descriptor(path) is not None or (path.exists() and not path.is_file())


def _descriptor(path: Path) -> int | None:
    """Returns the number of the open file that a name such as /dev/stdout stands for, or None."""
    for _ in range(_MOST_LINKS):
        if path.name.isdigit() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))


def _replace(path: Path, content: bytes) -> None:
    earlier = path.stat() if path.exists() else None
    if earlier and not os.access(path, os.W_OK):  # a rename would not ask
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    draft = path.with_name(f".jbea-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            if earlier:
                _inherit(draft, earlier)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _inherit(draft: Path, earlier: os.stat_result) -> None:
    """Gives the draft the permissions and owners of the earlier file, where the system allows."""
    with contextlib.suppress(OSError):
        draft.chmod(stat.S_IMODE(earlier.st_mode))
        if sys.platform != "win32":
            os.chown(draft, -1, earlier.st_gid)
            os.chown(draft, earlier.st_uid, -1)


def portable_name(path: str | os.PathLike[str]) -> str:
    """Returns a path that leads down from the present folder whole, and of any other the name.

    The rest would tell a recipient of the sender's folders, and not help to find the file.
    """
    text = os.fspath(path)
    windows = PureWindowsPath(text)  # which knows both kinds of slash
    if windows.anchor or text.startswith("~") or ".." in windows.parts:
        return windows.name
    return PurePosixPath(*windows.parts).as_posix()


def _cell(value: Json) -> Json:
    if isinstance(value, float) and math.isnan(value):
        return ""
    # A spreadsheet would run text that starts like a formula.
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value


def write_csv(columns: dict[str, list[Json]], path: str | Path) -> None:
    """Writes the columns as a CSV file. NaN becomes an empty cell."""
    text = io.StringIO(newline="")
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    write_whole(path, text.getvalue().encode())
