import math
import re

import llvmlite.binding as llvm
import pytest

from serried.kernels import code_files, index, targets
from serried.kernels.cores import cpu_quota

CORE_2 = "cx16 sahf sse3 ssse3 sse4.1"
IVY_BRIDGE = f"{CORE_2} sse4.2 popcnt avx f16c xsave"
HASWELL = f"{IVY_BRIDGE} avx2 bmi bmi2 fma lzcnt movbe"
SKYLAKE_SERVER = f"{HASWELL} avx512f avx512cd avx512bw avx512dq avx512vl"


@pytest.mark.parametrize(
    ("features", "level"),
    [
        (CORE_2, "x86-64"),
        (IVY_BRIDGE, "x86-64-v2"),
        (HASWELL, "x86-64-v3"),
        (f"{HASWELL} avx512f avx512cd", "x86-64-v3"),
        (SKYLAKE_SERVER, "x86-64-v4"),
        (SKYLAKE_SERVER.replace(" movbe", ""), "x86-64-v2"),  # As a virtual machine may mask it.
    ],
)
def test_a_processor_gets_no_level_whose_instructions_it_lacks(features, level):
    known = dict.fromkeys(SKYLAKE_SERVER.split(), False)
    assert targets.x86_level(known | dict.fromkeys(features.split(), True)) == level


def test_each_level_uses_the_registers_that_it_has_and_no_wider():
    source = """define void @f(ptr %p) {
        %v = load <16 x float>, ptr %p
        %s = fmul <16 x float> %v, %v
        store <16 x float> %s, ptr %p
        ret void
    }"""
    code = [
        each.machine().emit_assembly(llvm.parse_assembly(source))
        for each in targets.shipped_targets("x86_64", "linux")
    ]
    assert [max(re.findall("[xyz]mm", each)) for each in code] == ["xmm", "ymm", "zmm"]


def test_the_index_is_for_one_source_target_and_compiler(monkeypatch, tmp_path):
    host = targets.host()
    index.write_index(index.Index({"a": "b"}, tmp_path), host)
    assert index.read_index(tmp_path, host).symbols == {"a": "b"}
    for other in {"level": "other"}, {"system": "other"}, {"architecture": "other"}:
        assert index.read_index(tmp_path, host._replace(**other)) is None
    numba, llvmlite = code_files._compilers()
    changes = [
        (code_files, "_compilers", each) for each in ((numba + "1", llvmlite), (numba, llvmlite + "1"))
    ]
    for module, name, value in *changes, (index, "_source_digest", "other"):
        with monkeypatch.context() as patch:
            patch.setattr(module, name, lambda value=value: value)
            assert index.read_index(tmp_path, host) is None


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/pod/job", {"pod/cpu.max": "200000 100000", "pod/job/cpu.max": "400000 100000"}, 2),
        (
            "5:memory:/\n3:cpu,cpuacct:/docker/1",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            0.5,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
        (None, {}, math.inf),
    ],
)
def test_a_containers_quota_is_read(groups, files, cores, tmp_path):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path) == cores
