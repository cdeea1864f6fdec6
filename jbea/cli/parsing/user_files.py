"""`FILE.py:NAME`: an object from a user's Python file."""

import importlib.machinery
import importlib.util
import re
import sys
from pathlib import Path

from jbea.cli import provenance
from jbea.core.adapters.probing import member
from jbea.results import InputError, PyTree, first_line

_REFERENCE = re.compile(r"(?P<file>.+\.py)(?::(?P<name>[^:]*)(?::(?P<parameters>.*))?)?", re.I)


def reference(text: str) -> re.Match[str] | None:
    return _REFERENCE.fullmatch(text.strip())


def load(file: str, name: str | None) -> PyTree:
    """Imports the file, as Python would if it were run, but not as `__main__`."""
    path = provenance.located(Path(file))
    if not path.is_file():
        raise InputError(f"there is no file {file}")
    if not name:
        raise InputError(f"say which object of {file} to use, as in {file}:f")
    module_name = f"jbea_user_{re.sub(r'[^0-9A-Za-z]', '_', path.stem)}"
    loader = importlib.machinery.SourceFileLoader(module_name, str(path))
    spec = importlib.util.spec_from_loader(module_name, loader)
    assert spec is not None
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))  # for the files beside it
    try:
        # Compiled from its text: cached bytecode can be stale just after an edit.
        exec(loader.source_to_code(path.read_bytes(), str(path)), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{file} could not be imported: {first_line(error)}") from error
    provenance.CURRENT.get().note_imports()
    if (found := member(module, name)) is None:
        own = (n for n, v in vars(module).items() if member(v, "__module__") == module_name)
        raise InputError(f"{file} has no {name!r}; it defines: {', '.join(own) or 'no function'}")
    return found
