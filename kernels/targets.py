"""The platforms and levels of processor that machine code is built for."""

from __future__ import annotations

import functools
import sys
from typing import Any, NamedTuple

# Each level of the x86-64 psABI, with the features that it adds, as LLVM names them.
_X86_LEVELS = {
    "x86-64": "",
    "x86-64-v2": "cx16 popcnt sahf sse3 sse4.1 sse4.2 ssse3",
    "x86-64-v3": "avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave",
    "x86-64-v4": "avx512bw avx512cd avx512dq avx512f avx512vl",
}
# By `sys.platform`.
_SYSTEMS = {"linux": "unknown-linux-gnu", "win32": "pc-windows-msvc", "darwin": "apple-macosx11.0"}


class Target(NamedTuple):
    architecture: str
    system: str
    level: str

    def __str__(self) -> str:
        return f"{self.system} {self.architecture}, level {self.level}"

    def machine(self) -> Any:
        import llvmlite.binding as llvm

        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        is_x86 = self.architecture == "x86_64"
        triple = (
            f"{self.architecture}-{_SYSTEMS[self.system]}"
            if self.system in _SYSTEMS
            else llvm.get_process_triple()
        )
        if self.system == "win32" != sys.platform:
            triple += "-elf"  # LLVM's loader needs it, and llvmlite adds it only on Windows.
        # On many processors a gather is slower than the loads that it replaces.
        features = "+prefer-no-gather,+prefer-no-scatter" if is_x86 else ""
        return llvm.Target.from_triple(triple).create_target_machine(
            self.level,
            features,
            opt=2,
            reloc="static" if is_x86 else "default",
            codemodel="jitdefault",
            jit=True,
        )


def shipped_targets(architecture: str, system: str) -> list[Target]:
    """NumPy itself needs the second level of x86-64."""
    levels = list(_X86_LEVELS)[1:] if architecture == "x86_64" else ["generic"]
    return [Target(architecture, system, level) for level in levels]


def x86_level(features: dict[str, bool]) -> str:
    """The highest whose instructions the processor has, and the operating system lets it use."""
    best = ""
    for level, needed in _X86_LEVELS.items():
        if not all(map(features.get, needed.split())):
            break
        best = level
    return best


@functools.cache
def host() -> Target:
    """Code is built for a level and not for one processor, so a clone runs just what a wheel would."""
    import llvmlite.binding as llvm

    architecture = llvm.get_process_triple().partition("-")[0].replace("arm64", "aarch64")
    level = x86_level(llvm.get_host_cpu_features()) if architecture == "x86_64" else "generic"
    return Target(architecture, sys.platform, level)
