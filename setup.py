"""A wheel carries the engine's machine code, for every level of its platform's processors."""

import os
import subprocess
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py


class BuildWithKernels(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:  # A clone compiles into the user's cache, as its source changes.
            site = Path(self.build_lib).resolve()
            built = site / "serried" / "kernels" / "built"
            paths = os.pathsep.join([str(site), *filter(None, [os.environ.get("PYTHONPATH")])])
            settings = os.environ | {"PYTHONPATH": paths, "SERRIED_CHECK_BOUNDS": "0"}
            command = sys.executable, "-P", "-B", "-m", "serried.precompile", built, "--all-levels"
            subprocess.run(command, env=settings, check=True, stdout=subprocess.DEVNULL)
            (built / "lock").unlink(missing_ok=True)


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        """The code depends on the platform, and on no version of Python."""
        self.root_is_pure = False
        platform = super().get_tag()[2]
        self.root_is_pure = True
        return "py3", "none", platform


setup(cmdclass={"build_py": BuildWithKernels, "bdist_wheel": WheelForAnyPython})
