"""A level's names follow the world through restores and loads."""

import serried as sr

DOOR, KING, LAMP = (f"{name} : Prop\n    Transform\n" for name in ("Door", "King", "Lamp"))


def test_names_are_found_again_in_a_save_of_another_version_of_the_file(tmp_path):
    (path := tmp_path / "keep.txt").write_text(DOOR + KING)
    world = sr.World()
    saved = [(level["Door"], level["King"]) for level in (sr.Level(world, path), sr.Level(world, path))]
    world.save(tmp_path / "slot.save")
    path.write_text(LAMP + KING + DOOR)
    later = sr.World()
    levels = sr.Level(later, path), sr.Level(later, path)
    later.load(tmp_path / "slot.save")
    assert [(level["Door"], level["King"]) for level in levels] == saved
    assert not later.is_alive(levels[0]["Lamp"]) and len(levels[0]) == 2
    levels[0].reload()
    assert later.get(levels[0]["Lamp"], sr.Identity).name == "Lamp" and len(later) == 5


def test_a_restore_undoes_a_reload_and_an_unload(tmp_path):
    (path := tmp_path / "keep.txt").write_text(DOOR + KING)
    level = sr.Level(world := sr.World(), path)
    snapshot, king = world.snapshot(), level["King"]
    path.write_text(LAMP + DOOR)
    for change in level.reload, level.unload:
        change()
        world.restore(snapshot)
        assert level["King"] == king and "Lamp" not in level and len(level) == 2
