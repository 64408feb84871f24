"""Check that each package's requirements on the others are true.

A package must require exactly the layers that it imports, and only the series that is in this tree,
since no other has been tested with it.
"""

import ast
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version


def imported(package: Path) -> set[str]:
    modules: set[str] = set()
    for path in package.glob("src/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                modules.add(node.module)
    return {module.partition(".")[0].replace("_", "-") for module in modules}


def problems(packages: Path) -> Iterator[str]:
    projects = {
        path.parent.name: tomllib.loads(path.read_text())["project"]
        for path in sorted(packages.glob("*/pyproject.toml"))
    }
    if not projects:
        yield f"there is no package under {packages}"
    for name, project in projects.items():
        required = {each.name: each for each in map(Requirement, project.get("dependencies", ()))}
        used = (imported(packages / name) & projects.keys()) - {name}
        for layer in sorted(used - required.keys()):
            yield f"{name} imports {layer} and does not require it"
        for layer in sorted(required.keys() & projects.keys()):
            accepted, here = required[layer].specifier, Version(projects[layer]["version"])
            untested = [f"{here.major}.{here.minor + 1}"]
            untested += [f"{here.major}.{here.minor - 1}.999"] if here.minor else []
            if layer not in used:
                yield f"{name} requires {layer} and does not import it"
            if here not in accepted:
                yield f"{name} requires {layer}{accepted}, but that is at {here}"
            for version in accepted.filter(untested):
                yield f"{name} accepts {layer} {version}, of another series than {here}"


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1]))) or None)
