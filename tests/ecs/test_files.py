import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import serried as sr
from serried.ecs.files import read_text, write_atomically

STALLED_WRITER = """if True:
    import sys
    from serried.ecs.files import write_atomically

    def pieces():
        yield b"slow"
        print(flush=True)
        sys.stdin.readline()

    write_atomically(sys.argv[1], pieces())
"""
TEXTS = {
    "a short grid": "#·#\n§¤§\n",
    "blocks": "█▓░\n█ █\n",
    "one accent": 'name = "Zoë"\n',
    "a late accent": "v 1 2 3\n" * 100_000 + "o café\n",
    "like a picture's signature": "BM : Door\n",
    "like another encoding's escapes": "##~{ab~}+AOk-\n",
    "a false declaration": "# coding: koi8-r\ncafé\n",
}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_text_reads_alike_in_each_encoding(tmp_path, text, ending):
    for encoding in "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252":
        if encoding != "cp1252" or "█" not in text:
            (tmp_path / "a").write_bytes(text.replace("\n", ending).encode(encoding))
            assert read_text(tmp_path / "a", 1 << 30) == text, encoding


@pytest.mark.parametrize("data", [bytes(range(256)), b"Gate \x81\x8d", "Gate".encode("utf-16")[:-1]])
def test_what_is_not_text_is_refused_by_name(tmp_path, data):
    (tmp_path / "a.txt").write_bytes(data)
    with pytest.raises(sr.SerriedError, match=r"a\.txt is not a text file"):
        read_text(tmp_path / "a.txt", 1000)


def stalled_writer(path):
    command = [sys.executable, "-c", STALLED_WRITER, path]
    writer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    writer.stdout.readline()
    return writer


def test_a_save_removes_what_killed_writers_left_and_spares_live_ones(tmp_path):
    (tmp_path / ".mine.partial").touch()
    with stalled_writer(tmp_path / "live") as live, stalled_writer(tmp_path / "killed") as killed:
        killed.kill()
        killed.wait()
        assert len(os.listdir(tmp_path)) == 3
        for each in tmp_path.iterdir():
            os.utime(each, (time.time() - 3600,) * 2)
        write_atomically(tmp_path / "next", [b"quick"])
        live.communicate(b"\n")
    assert sorted(os.listdir(tmp_path)) == [".mine.partial", "live", "next"]
    assert (tmp_path / "live").read_bytes() == b"slow"


def test_threads_may_save_to_one_folder_at_once(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda at: write_atomically(tmp_path / str(at), [b"%d" % at]), range(200)))
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {
        str(at): str(at) for at in range(200)
    }


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows refuses to replace a file that is open")
def test_a_save_gets_past_a_reader_that_has_the_file_for_a_moment(tmp_path):
    (path := tmp_path / "slot").write_bytes(b"old")
    with path.open("rb") as reader, ThreadPoolExecutor() as pool:
        with pytest.raises(sr.SerriedError, match=r"cannot save .*slot"):
            write_atomically(path, [b"refused"])
        assert os.listdir(tmp_path) == ["slot"] and reader.read() == b"old"
        pool.submit(lambda: (time.sleep(0.3), reader.close()))
        write_atomically(path, [b"new"])
    assert path.read_bytes() == b"new"
