"""Compiled systems against plain Python: the same value, or an error that names the system and the entity."""

import ast
import enum
import math
import random

import numpy as np
import pytest

import serried as sr

INTS = {
    name: np.iinfo(f"{'u' * (name[0] == 'u')}int{name[1:]}")
    for name in ("i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64")
}
FLOATS = [0.0, -0.0, 0.5, 1.5, 2.5, -2.5, 0.1, 3.0, -1.0, 1e-30, 1e30, 2.0**53, 2.0**63, math.inf, -math.inf]


@sr.component
class Operands:
    i8: sr.i8
    i16: sr.i16
    i32: sr.i32
    i64: sr.i64
    u8: sr.u8
    u16: sr.u16
    u32: sr.u32
    u64: sr.u64
    f32: sr.f32
    f64: sr.f64
    flag: bool
    cells: sr.array(sr.u8, 2)
    way: sr.vec3


@sr.component
class Outcome:
    which: sr.i32
    rough: sr.f64
    low_bits: sr.i64


LEAVES = [
    *(f"a.{name}" for name in (*INTS, "f32", "f64", "flag", "cells[0]", "cells[1]", "way.x")),
    "2",
    "-3",
    "7",
    "0.25",
]
WHOLE_FORMS = ["({} & {})", "({} | {})", "({} ^ {})", "({} << {})", "({} >> {})", "(~{})"]
FORMS = [
    *(f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "/", "//", "%", "**", "<", "<=", "==", "!=", ">")),
    *(
        "(-{})",
        "(+{})",
        "abs({})",
        "min({}, {})",
        "max({}, {}, {})",
        "max(({}, {}))",
        "int({})",
        "round({})",
        "float({})",
    ),
    *("({} ** -{})", "divmod({}, {})[1]", "(not {})", "math.floor({})", "math.ceil({})", "math.sqrt({})"),
    *("math.log({})", "math.acos({})", "math.exp({})", "math.atan2({}, {})", "math.isnan({})"),
]


def expression(rng, depth, is_whole=False):
    if not depth or rng.random() < 0.1:
        return rng.choice(
            [
                each
                for each in LEAVES
                if not (is_whole and any(part in each for part in ("f32", "f64", ".x", ".25")))
            ]
        )
    form = rng.choice(WHOLE_FORMS + FORMS[:3] + FORMS[4:6] if is_whole else WHOLE_FORMS + FORMS)
    return form.format(
        *(expression(rng, depth - 1, is_whole or form in WHOLE_FORMS) for _ in range(form.count("{}")))
    )


def operands(rng):
    small = rng.random() < 0.5
    ints = {
        name: rng.choice(
            [
                0,
                1,
                2,
                3,
                5,
                9,
                max(-1, limits.min),
                max(-4, limits.min),
                *[limits.min, limits.max, limits.max - 1] * (not small),
            ]
        )
        for name, limits in INTS.items()
    }
    floats = {name: rng.choice(FLOATS[:9] if small else FLOATS) for name in ("f32", "f64")}
    return Operands(
        **ints,
        **floats,
        flag=rng.random() < 0.5,
        cells=[rng.choice([0, 3, 255]), 5],
        way=rng.choice(FLOATS[:11]),
    )


def in_python(text, values):
    """Its value, or None if Python refuses it; and whether a step on the way lets compiled code refuse it."""
    names, is_hard = {"math": math, "a": values}, False

    def value(node):
        found = eval(ast.unparse(node), names)
        return found.item() if isinstance(found, np.generic) else found

    nodes = [
        each for each in ast.walk(ast.parse(text)) if isinstance(each, ast.BinOp | ast.UnaryOp | ast.Call)
    ]
    try:
        for node in reversed(nodes):
            parts = [value(each) for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
            if isinstance(getattr(node, "op", None), ast.Pow | ast.LShift) and isinstance(parts[1], int):
                is_hard |= parts[1] < 0
                if parts[1] > 5000:  # Python would be at it for hours.
                    raise TimeoutError
            if isinstance(found := value(node), complex):
                return None, True
            parts = [
                found,
                *(part for each in parts for part in (each if isinstance(each, tuple) else [each])),
            ]
            numbers = [each for each in parts if isinstance(each, int)]
            is_hard |= any(not -(2**63) <= each < 2**63 for each in numbers)
            is_hard |= ast.unparse(node).startswith(("min", "max")) and max(numbers, default=0) > 2**53
            is_hard |= "u64" in ast.unparse(node) and min(numbers, default=0) < 0
        return None if math.isnan(found := value(ast.parse(text))) else found, is_hard
    except (ArithmeticError, ValueError):
        return None, True


def system_of(texts, folder):
    """The exact result is a float and its low bits, since an int may have too many for one."""
    lines = ["def compute(a: Operands, out: Outcome):"]
    for at, text in enumerate(texts):
        lines += [f"    if out.which == {at}:", f"        x{at} = {text}", f"        out.rough = x{at}"]
        lines += [f"        out.low_bits = int(x{at} % 4096) if abs(out.rough) < 1e30 else 0"]
    (path := folder / "generated.py").write_text("\n".join(lines))
    exec(
        compile(path.read_text(), path, "exec"),
        names := {"math": math, "Operands": Operands, "Outcome": Outcome},
    )
    return names["compute"]


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions_give_pythons_value_or_raise(seed, tmp_path):
    rng, world, agreed = random.Random(seed), sr.World(), 0
    texts = [
        form.format(*(expression(rng, 0, form in WHOLE_FORMS) for _ in range(3)))
        for form in FORMS + WHOLE_FORMS
    ]
    texts = [text for text in texts + [expression(rng, 3) for _ in range(15)] if "a." in text]
    world.add_system(system_of(texts, tmp_path), compiled=True)
    entity = world.spawn(Operands(), Outcome())
    for _ in range(40):
        world.write(entity, operands(rng))
        values = world.read(entity, Operands)
        values.cells, values.way = values.cells.tolist(), sr.Vec3(*values.way.tolist())
        for at, text in enumerate(texts):
            try:
                expected, is_hard = in_python(text, values)
            except TimeoutError:
                continue
            world.write(entity, Outcome(which=at))
            try:
                world.step()
            except (ArithmeticError, ValueError) as error:
                said = " ".join([str(error), *getattr(error, "__notes__", ())])
                assert expected is None or is_hard, (text, values, said)
                assert "system 'compute'" in said and "entity 0" in said
                continue
            found, agreed = world.read(entity, Outcome), agreed + 1
            assert expected is not None and found.rough == pytest.approx(float(expected), rel=1e-13, abs=0), (
                text,
                values,
            )
            # Of an int and a float, `min` and `max` give a float.
            if (
                isinstance(expected, int)
                and abs(expected) < 1e30
                and not ("m" in text and abs(expected) > 2**53)
            ):
                assert found.low_bits == expected % 4096, (text, values)
    assert agreed > 20 * len(texts)


class Marks(enum.IntFlag):
    RED = 1
    BLUE = 4


@sr.component
class Limited:
    share: sr.f32 = sr.field(0.5, min=0, max=1)
    any_number: sr.f32 = 0.0
    level: sr.i32 = sr.field(1, min=1, max=9)
    small: sr.u8 = 0
    marks: Marks = Marks.RED
    place: sr.vec3 = sr.field((0, 0, 0), min=-5, max=5)
    way: sr.vec3 = (0, 0, 0)
    turn: sr.quat
    cells: sr.array(sr.u8, 2, 2) = 200
    shares: sr.array(sr.f32, 3) = sr.field(0.5, min=0, max=1)


@pytest.mark.parametrize(
    ("statement", "good", "bad"),
    [
        ("it.share = x", 1, [1.001, -1e-9, math.nan]),
        ("it.share += x", 0.25, [0.75]),
        ("it.any_number = x", math.inf, [math.nan, 1e39]),
        ("it.level = int(x)", 9, [0, 10]),
        ("it.small -= int(x)", -255, [1, -256]),
        ("it.marks = int(x)", 5, [2]),
        ("it.place = (0, x, 0)", -5, [5.5, math.nan]),
        ("it.place.z = x", 5, [-6]),
        ("it.way[1] += x", 3, [math.inf, math.nan, 1e39]),
        ("it.turn = (0, 0, x, 0)", 1, [0, math.nan]),
        ("it.cells[1, 0] += int(x)", 55, [56, -201]),
        ("it.cells[1][:] = int(x)", 7, [256]),
        ("it.cells[:] += int(x)", 55, [56]),
        ("it.cells[0] = (int(x), 1)", 3, [-1]),
        ("it.shares[1:] = it.shares[:2] * x", 2, [2.5, math.nan]),
    ],
)
def test_a_write_is_held_to_the_fields_rules(statement, good, bad, tmp_path):
    (path := tmp_path / "generated.py").write_text(
        f"def write(it: Limited, out: Outcome):\n    x = out.rough\n    {statement}"
    )
    exec(compile(path.read_text(), path, "exec"), names := {"Limited": Limited, "Outcome": Outcome})
    name = statement[3:].replace(".", " ").replace("[", " ").split()[0]
    for value in good, *bad:
        world = sr.World()
        world.add_system(names["write"], compiled=True)
        _, entity = world.spawn_batch(2, Limited(), Outcome(rough=good)).tolist()
        for (out,) in world.query(Outcome):
            out.rough[1] = value
        before = getattr(world.read(entity, Limited), name)
        if value is good:
            world.step()
        else:
            with pytest.raises(sr.SerriedError, match=f"system 'write'.*Limited.{name} must") as caught:
                world.step()
            assert caught.value.__notes__ == ["for entity 1v1"]
        assert np.array_equal(getattr(world.read(entity, Limited), name), before) == (value is not good)


def test_a_variable_that_would_round_a_u64_is_refused():
    def choose(a: Operands, out: Outcome):
        out.low_bits = int(a.u64 if a.flag else a.i64)

    (world := sr.World()).add_system(choose, compiled=True)
    with pytest.raises(sr.CompileError, match="u64"):
        world.step()


class Stalled(Exception):
    pass


def test_an_exception_keeps_its_class_and_its_arguments():
    class Local(Exception):
        pass

    def complain(out: Outcome):
        if out.which == 0:
            raise Stalled("at", 3, 0.5, None, True, ("a", 1))
        if out.which == 1:
            raise Local("fuel", out.rough, "left")
        raise ZeroDivisionError

    (world := sr.World()).add_system(complain, compiled=True)
    entity = world.spawn(Outcome(rough=2.5))
    expected = [
        (Stalled, ("at", 3, 0.5, None, True, ("a", 1))),
        (Local, ("fuel", 2.5, "left")),
        (ZeroDivisionError, ()),
    ]
    for which, (kind, arguments) in enumerate(expected):
        world.write(entity, Outcome(which=which))
        with pytest.raises(kind) as caught:
            world.step()
        assert caught.value.args == arguments
