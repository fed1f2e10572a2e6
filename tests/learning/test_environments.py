"""The oracles are Gymnasium's checker, and its own vector environments over our single one."""

import dataclasses
import multiprocessing
import re
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import serried as sr
from examples import cart_pole
from serried.learning.gym import Env, VectorEnv
from tests.learning.tasks import Nudge, hash_of_many, nudge_env

SPEC = EnvSpec(
    "Nudge-v0",
    entry_point=Env,
    vector_entry_point=VectorEnv,
    kwargs={"task": Nudge()},
)


def test_an_env_passes_gymnasiums_checker_with_no_warning(gpu):
    spec = EnvSpec("Nudge-v0", entry_point=lambda render_mode=None: Env(Nudge(), render_mode=render_mode))
    check_env(gymnasium.make(spec, render_mode="rgb_array").unwrapped)


def history(envs, steps=40):
    actions = np.random.default_rng(0).integers(-1, 2, (steps, envs.num_envs))
    seen = [envs.reset(seed=3)]
    for action in actions:
        seen.append(result := envs.step(action))
        if (
            envs.metadata["autoreset_mode"] is AutoresetMode.DISABLED
            and (ended := result[2] | result[3]).any()
        ):
            seen.append(envs.reset(options={"reset_mask": ended}))
    seen.append(envs.reset(seed=[9, 8, 7, 6][: envs.num_envs]))
    envs.close()
    return tuple(seen)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_env_is_gymnasiums_own_over_single_envs_bit_for_bit(mode):
    ours = history(VectorEnv(Nudge(), 4, autoreset_mode=mode))
    theirs = history(SyncVectorEnv([nudge_env] * 4, autoreset_mode=mode))
    assert data_equivalence(ours, theirs, exact=True)
    terminated, truncated = (np.sum([each[at] for each in ours if len(each) == 5]) for at in (2, 3))
    assert terminated > 3 and truncated > 0


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_envs_run_in_other_processes_after_this_one_has_used_its_threads(method):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"there is no {method} here")
    busy = VectorEnv(Nudge(), 5000, threads=2)
    busy.reset()
    busy.step(busy.action_space.sample())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        envs = AsyncVectorEnv([nudge_env] * 2, context=method)
        with multiprocessing.get_context(method).Pool(1) as pool:
            elsewhere = pool.apply(hash_of_many)
    assert data_equivalence(history(envs, 15), history(VectorEnv(Nudge(), 2), 15), exact=True)
    assert elsewhere == hash_of_many()


def test_gymnasiums_makers_and_wrappers_take_it():
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(gymnasium.make_vec(SPEC, 3))
    assert isinstance(envs.unwrapped, VectorEnv)
    envs.reset(seed=0)
    for _ in range(12):
        seen, *_, info = envs.step([-1, -1, -1])
    assert seen in envs.observation_space and info["episode"]["l"].tolist() == [12] * 3


def test_a_frame_shows_its_own_world_alone(gpu):
    envs = VectorEnv(Nudge(), 3, render_mode="rgb_array")
    envs.reset(seed=0)
    envs.worlds.write(envs.task.balls[1], sr.Transform([(1.5, 0.5, 0), (-1.5, 0.5, 0), (0, 50, 0)]))
    frames = envs.render()
    assert [(frame.shape, frame.dtype) for frame in frames] == [((48, 64, 3), np.uint8)] * 3
    right, left, none = (np.nonzero((frame == (0, 0, 255)).all(axis=2))[1] for frame in frames)
    assert right.min() > 32 > left.max() and not len(none)
    assert all(tuple(frame[24, 32]) == (255, 0, 0) for frame in frames)


def test_unseeded_envs_differ():
    assert len({nudge_env().reset()[0]["noise"].item() for _ in range(3)}) == 3


def changed(**members):
    return type("Odd", (Nudge,), members)()


def stepped(task, actions=(0, 0), times=1, **options):
    envs = VectorEnv(task, 2, **options)
    envs.reset()
    for _ in range(times):
        envs.step(actions)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Env(Nudge), r"as in Nudge\(\)"),
        (lambda: Env(Nudge(), render_mode="human"), "`render_mode`"),
        (lambda: VectorEnv(Nudge(), 0), "number of worlds"),
        (lambda: VectorEnv(Nudge(), 2, autoreset_mode="Never"), "`autoreset_mode`"),
        (lambda: Env(changed(action_space=None)), r"Odd\.action_space must be a Box"),
        (lambda: Env(changed(dt=0)), r"Odd\.dt"),
        (lambda: nudge_env().step(0), r"call reset\(\) before step"),
        (lambda: nudge_env().reset(seed=-1), "`seed`"),
        (lambda: stepped(Nudge(), [0, 2]), "has 2, which is not in Discrete"),
        (lambda: stepped(Nudge(), [0]), r"actions must have shape \(2\)"),
        (lambda: stepped(Nudge(), [0.5, 0]), "whole numbers"),
        (lambda: stepped(changed(action_space=gymnasium.spaces.Box(0, 1, ())), [0, np.nan]), "nan in row 1"),
        (lambda: stepped(changed(observe=lambda *_: {})), r"Odd\.observe.* keys"),
        (lambda: stepped(changed(judge=lambda *_: 1.0)), r"Odd\.judge must return"),
        (lambda: stepped(changed(judge=lambda *_: (np.nan, False))), "rewards has nan"),
        (lambda: stepped(Nudge(), times=13, autoreset_mode="Disabled"), "is over: call reset"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(sr.SerriedError, match=message):
        call()


def test_the_example_learns(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["cart_pole"])
    monkeypatch.setattr(cart_pole, "GENERATIONS", 2)
    cart_pole.main()
    untrained, _, trained = map(int, re.findall(r"(\d+) (?:steps|of)", capsys.readouterr().out))
    assert untrained < 100 and trained > 250


@pytest.mark.parametrize("limit", [3, 100])
def test_a_registered_limit_truncates_as_gymnasiums_wrapper_does(limit):
    spec = dataclasses.replace(SPEC, max_episode_steps=limit)
    ours, theirs = (history(gymnasium.make_vec(spec, 4, mode)) for mode in ("vector_entry_point", "sync"))
    assert data_equivalence(ours, theirs, exact=True)


def test_a_world_whose_seed_is_none_carries_on_with_its_numbers():
    seen = []
    for envs in VectorEnv(Nudge(), 3), SyncVectorEnv([nudge_env] * 3):
        envs.reset(seed=0)
        seen.append(tuple(envs.reset(seed=seeds) for seeds in ([5, None, 7], [None] * 3)))
    assert data_equivalence(*seen, exact=True)
    first, second = (VectorEnv(Nudge(), 2).reset(seed=[1, None])[0]["noise"] for _ in range(2))
    assert first[0] == second[0] and first[1] != second[1]
