import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import serried as sr
from serried.learning import cluster

if sys.version_info >= (3, 15):
    pytest.importorskip("ray", reason="Ray has no release for this Python")
import ray

# Every Python process of the instance runs this first, and so can name no host but this machine.
LOOPBACK_ONLY = """
import os, sys

def refuse_other_hosts(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in ("127.0.0.1", "::1", "localhost", None):
        with open(os.path.expanduser("~/refused"), "a") as log:
            print(event, host, sys.argv[:1], file=log)
        raise PermissionError(host)

sys.addaudithook(refuse_other_hosts)
"""


def test_a_worker_killed_in_mid_run_resumes_from_its_snapshot_to_the_same_hash(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(LOOPBACK_ONLY)
    # Without this file Ray asks cloud metadata services where it is, even with its usage statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:  # A socket's path has a limit.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | {
            "HOME": str(tmp_path),
            "USERPROFILE": str(tmp_path),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")])),
            "RAY_TMPDIR": short,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, it keeps Ray to the loopback address.
        }
        program = sys.executable, Path(__file__).with_name("on_ray.py"), tmp_path
        result = subprocess.run(program, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0 and "done" in result.stdout, result.stderr
    assert not (tmp_path / "refused").exists(), (tmp_path / "refused").read_text()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cluster.rollouts(sr.World, [{}], steps=1), r"call ray\.init\(\) first"),
        (lambda: cluster.rollouts(sr.World(), [{}], steps=1), "`build` must be a function"),
        (lambda: cluster.rollouts(sr.World, {"seed": 1}, steps=1), "a dict of keyword arguments for each"),
        (lambda: cluster.rollouts(sr.World, [{}], steps=1, snapshot_every=0), "`snapshot_every`"),
        (lambda: cluster.sweep(sr.World, {"seed": 3}, steps=1), "'seed' must be a list"),
        (lambda: cluster.sweep(sr.World, dict.fromkeys("abc", range(999)), steps=1), "at most 1,000,000"),
    ],
)
def test_a_mistake_is_named_and_starts_no_instance(call, message):
    with pytest.raises(sr.SerriedError, match=message):
        call()
    assert not ray.is_initialized()
