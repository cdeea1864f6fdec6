"""Sets up a virtual environment for this clone, then runs jbea or its tests in it.

python3 bootstrap.py rate xnes     any jbea command
python3 bootstrap.py test          the tests; further arguments go to pytest

The environment is `.venv`, or the folder that JBEA_VENV names.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = Path(os.environ.get("JBEA_VENV", ROOT / ".venv"))
PYTHON = HOME / ("Scripts" if os.name == "nt" else "bin") / "python"


def install(extra: str) -> None:
    """Installs once for each version of pyproject.toml."""
    stamp, wanted = HOME / f"installed-{extra}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing jbea into {HOME}", file=sys.stderr)
    if not (HOME / "pyvenv.cfg").exists():
        venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
    target = f"{ROOT}[{extra}]" if extra else str(ROOT)
    if subprocess.call([PYTHON, "-m", "pip", "install", "-q", "-e", target], stdout=sys.stderr):
        sys.exit("The installation failed; pip's message is above.")
    stamp.write_bytes(wanted)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("jbea needs Python 3.11 or later.")
    if arguments[:1] == ["test"]:
        install("test")
        pytest = [PYTHON, "-m", "pytest", "-n", "auto", "--maxprocesses=4", "--dist=loadfile"]
        return subprocess.call([*pytest, *arguments[1:]], cwd=ROOT)
    install("")
    return subprocess.call([PYTHON, "-m", "jbea", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
