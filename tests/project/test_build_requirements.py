"""pip compiles the kernels in an environment that has only the build's requirements."""

import importlib.metadata
import re
import subprocess
import sys
import tomllib
from pathlib import Path


def names(requirements):
    return {re.match(r"[\w-]+", each)[0].lower().replace("_", "-") for each in requirements}


def test_the_kernels_are_found_without_the_libraries_that_only_a_game_needs():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
    absent = names(project["project"]["dependencies"]) - names(project["build-system"]["requires"])
    found = importlib.metadata.packages_distributions()
    modules = [module for module, packages in found.items() if names(packages) & absent]
    assert "wgpu" in modules
    program = (
        "import sys; sys.modules.update(dict.fromkeys(sys.argv[1:]));"
        "from serried.precompile import engine_units; assert engine_units()"
    )
    result = subprocess.run([sys.executable, "-c", program, *modules], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
