"""Check that the named package imports from this environment, whole and with its types."""

import importlib
import sys
from pathlib import Path


def problems(name: str) -> list[str]:
    module = importlib.import_module(name)
    home = Path(module.__path__[0]).resolve()
    found = [f"{name} lacks {export}" for export in module.__all__ if not hasattr(module, export)]
    if not home.is_relative_to(Path(sys.prefix).resolve()):
        found.append(f"{name} was imported from {home}, outside this environment")
    if not (home / "py.typed").is_file():
        found.append(f"{name} ships no py.typed")
    for native in home.rglob("*.so"):
        if not native.with_name(native.name.partition(".")[0] + ".pyi").is_file():
            found.append(f"{native.name} ships with no stub")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(problems(sys.argv[1])) or None)
