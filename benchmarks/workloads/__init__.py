"""Every workload by name, in the order in which they run."""

from benchmarks.workloads import (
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
    move,
    ordinary,
    pairs,
    pile,
    rays,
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
        pile,
        stacks,
        ordinary,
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
