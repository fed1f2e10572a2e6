import pytest

from serried.cli import main
from serried.tools.freezing.program import Program


def game(folder, **files):
    for name, text in files.items():
        (path := folder / f"{name.replace('__in__', '/')}.py").parent.mkdir(exist_ok=True)
        path.write_text(text)
    return folder


def test_only_what_the_game_leads_to_is_kept(tmp_path):
    pytest.importorskip("packaging")
    sources = {"main": "import serried\nfrom rules import first", "tool": "import pytest\nadd(compiled=True)"}
    sources |= {
        "rules__in__first": "def late():\n    from . import second",
        "rules__in__second": "import scipy.spatial",
    }
    program = Program(game(tmp_path, **sources))
    assert sorted(program.modules) == ["main", "rules.first", "rules.second"]
    left_out = set(program.unneeded_libraries())
    assert {"pytest", "numba"} <= left_out and left_out.isdisjoint(
        {"scipy", "numpy", "llvmlite", "cffi", "PIL"}
    )
    assert "numba" not in Program(game(tmp_path, main="import tool")).unneeded_libraries()


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (None, (), "no main.py"),
        ("\nif", (), "main.py:2"),
        ("", ("--add", ".."), "inside"),
        ("", ("--add", "dist"), "outside dist"),
        ("", ("--add", "absent"), "cannot ship"),
    ],
)
def test_a_bad_game_is_refused_at_once(source, options, message, tmp_path, capsys):
    pytest.importorskip("PyInstaller")
    game(tmp_path, **({} if source is None else {"main": source}))
    assert main(["build", str(tmp_path), *options]) == 1 and message in capsys.readouterr().err


def test_a_folder_that_is_not_a_build_is_not_replaced(tmp_path, capsys):
    pytest.importorskip("PyInstaller")
    (mine := game(tmp_path, main="") / "dist" / tmp_path.name).mkdir(parents=True)
    mine.with_suffix(".app").mkdir()
    assert main(["build", str(tmp_path)]) == 1 and "not an earlier build" in capsys.readouterr().err
