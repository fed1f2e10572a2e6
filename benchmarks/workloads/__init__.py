"""Every workload by name, in the order in which they run."""

from benchmarks.workloads import (
    archetypes,
    battle,
    crowds,
    cycle,
    draw,
    facade,
    field,
    gas,
    gui,
    idle,
    level,
    mixed_gas,
    move,
    ordinary,
    pairs,
    pile,
    rays,
    resting,
    snapshot,
    sound,
    stacks,
    startup,
    voxels,
    worlds,
)

WORKLOADS = {
    workload.name: workload
    for module in (
        pairs,
        gas,
        mixed_gas,
        pile,
        stacks,
        ordinary,
        resting,
        archetypes,
        rays,
        crowds,
        move,
        cycle,
        field,
        idle,
        draw,
        facade,
        gui,
        level,
        sound,
        voxels,
        worlds,
        snapshot,
        battle,
        startup,
    )
    for workload in module.WORKLOADS
}
