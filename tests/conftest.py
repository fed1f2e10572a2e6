import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

# Compiled code stays out of the user's cache, and lasts from one run of the tests to the next.
os.environ.setdefault("SERRIED_CACHE_DIR", str(Path(__file__).parent.parent / ".pytest_cache" / "kernels"))
# Nor does a test reach the machine's speakers or the user's own saves.
os.environ.setdefault("SERRIED_SOUND", "none")


@pytest.fixture(autouse=True)
def _own_data_folder(tmp_path_factory, monkeypatch, request):
    folder = tmp_path_factory.getbasetemp() / "data" / f"{abs(hash(request.node.nodeid)):x}"
    monkeypatch.setenv("SERRIED_DATA_DIR", str(folder))


@pytest.fixture
def spoilt_memory(monkeypatch):
    """Kernels' fresh arrays hold NaN and -1, so that reading what was never written shows."""
    from serried.kernels import records

    def spoilt(dtypes, length, allocate=records.allocate_together):
        arrays = allocate(dtypes, length)
        for array in arrays:
            array.view("u1")[...] = 0xFF
        return arrays

    monkeypatch.setattr(records, "allocate_together", spoilt)


def unavailable(reason):
    (pytest.fail if os.environ.get("SERRIED_SKIP_NOTHING") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def gpu():
    from serried import SerriedError
    from serried.render.gpu import the_gpu

    try:
        return the_gpu()
    except SerriedError as error:
        unavailable(str(error))


@pytest.fixture(scope="session")
def display(gpu):
    """The environment for a subprocess that opens windows on a virtual screen, under a window manager."""
    if missing := [name for name in ("Xvfb", "xdotool", "openbox") if not shutil.which(name)]:
        unavailable(f"window tests need {', '.join(missing)}")
    reading, writing = os.pipe()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    screen = "Xvfb", "-displayfd", str(writing), "-screen", "0", "1280x800x24", "-nolisten", "tcp", "-noreset"
    started = [subprocess.Popen(screen, pass_fds=[writing], **quiet)]
    try:
        os.close(writing)
        with os.fdopen(reading) as pipe:
            environment = {**os.environ, "DISPLAY": f":{int(pipe.readline())}", "XDG_SESSION_TYPE": "x11"}
        environment.pop("WAYLAND_DISPLAY", None)
        started.append(subprocess.Popen(["openbox", "--sm-disable"], env=environment, **quiet))
        deadline = time.monotonic() + 30
        while subprocess.call(["xdotool", "get_num_desktops"], env=environment, **quiet):
            assert time.monotonic() < deadline, "the window manager did not start"
            time.sleep(0.05)
        yield environment
    finally:
        for process in reversed(started):
            process.terminate()
            process.wait()


def pytest_sessionstart():
    """The engine is compiled once, before any test's clock runs."""
    from serried.kernels.index import engine_index

    engine_index()


@pytest.fixture(scope="session")
def engine_cache(tmp_path_factory):
    """A cache with the engine's own code and nothing else, to copy."""
    from serried.kernels import index, targets

    folder, found = tmp_path_factory.mktemp("engine cache"), index.engine_index()
    shutil.copy(index.index_file(found.folder, targets.host()), folder)
    for symbol in found.symbols.values():
        shutil.copy(found.folder / f"{symbol}.code", folder)
    return folder
