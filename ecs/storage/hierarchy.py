"""Parents and children. The `Parent` column is the truth; the links here are an index over it."""

from __future__ import annotations

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.ids import INDEX_MASK, NO_ENTITY, as_array, entity_name, grown
from serried.ecs.schema.declarations import component, schema_of
from serried.ecs.schema.field_types import EntityId
from serried.ecs.storage.directory import Directory
from serried.kernels.kernel import Kernel, kernel
from serried.kernels.linkage import inline
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import i32, i64


@component(frozen=True)
class Parent:
    """Makes an entity the child of `entity`, with which it is despawned. Remove it to set the child free."""

    entity: EntityId = NO_ENTITY


PARENT = schema_of(Parent)  # The `Schema` of `sr.Parent`.
PARENT_FIELD = PARENT.fields[0]  # Its one `Field`.


class Links(KernelArguments):
    """The hierarchy, for kernels: arrays by entity index, with -1 for none. Siblings form a linked list."""

    parent = span(i32)
    first_child = span(i32)
    next_sibling = span(i32)
    previous_sibling = span(i32)
    # The number of the last walk that came by. Numbers only rise, so it is never cleared.
    visited = span(i64)
    found = span(i32)
    first_walk: i64
    # A call's arguments.
    subjects = span(i64)
    new_parents = span(i64)


@inline
def _unlink(links: Links, child: int) -> None:
    parent, before, after = links.parent[child], links.previous_sibling[child], links.next_sibling[child]
    if parent >= 0:
        if before >= 0:
            links.next_sibling[before] = after
        else:
            links.first_child[parent] = after
        if after >= 0:
            links.previous_sibling[after] = before


@kernel
def _relink(links: Links, begin: int, end: int) -> None:
    for at in range(begin, end):
        child, parent = links.subjects[at], links.new_parents[at]
        _unlink(links, child)
        links.parent[child] = parent
        if parent >= 0:
            after = links.first_child[parent]
            links.previous_sibling[child], links.next_sibling[child] = -1, after
            links.first_child[parent] = child
            if after >= 0:
                links.previous_sibling[after] = child


@kernel
def _find_cycle(links: Links, begin: int, end: int) -> int:
    """One more than the index of an entity that is its own ancestor, or 0. No entity is visited twice."""
    for at in range(begin, end):
        walk, index = links.first_walk + at, links.subjects[at]
        while index >= 0 and links.visited[index] < links.first_walk:
            links.visited[index] = walk
            index = links.parent[index]
        if index >= 0 and links.visited[index] == walk:
            return index + 1
    return 0


@kernel
def _find_families(links: Links, begin: int, end: int) -> int:
    """Put the subjects, then their descendants, in `found`, each once. With no recursion, depth is free."""
    count = done = 0
    for at in range(begin, end):
        links.visited[links.subjects[at]] = links.first_walk
        links.found[count] = links.subjects[at]
        count += 1
    while done < count:
        child = links.first_child[links.found[done]]
        while child >= 0:
            if links.visited[child] != links.first_walk:
                links.found[count] = child
                count += 1
            child = links.next_sibling[child]
        done += 1
    return count


@kernel
def _find_children(links: Links, begin: int, end: int) -> int:
    count = 0
    for at in range(begin, end):
        child = links.first_child[links.subjects[at]]
        while child >= 0:
            links.found[count] = child
            count, child = count + 1, links.next_sibling[child]
    return count


@kernel
def _find_ancestors(links: Links, begin: int, end: int) -> int:
    """Put the subjects and their ancestors in `found`, each once."""
    count = 0
    for at in range(begin, end):
        index = links.subjects[at]
        while index >= 0 and links.visited[index] != links.first_walk:
            links.visited[index] = links.first_walk
            links.found[count] = index
            count += 1
            index = links.parent[index]
    return count


class LinkIndex:
    """Each entity's one parent, and all its children. Arguments are one id, or distinct ones."""

    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self.links = Links(first_walk=1)
        self.in_use = False
        self._one_subject, self._one_parent = np.zeros(1, np.int64), np.zeros(1, np.int64)

    def _run(self, job: Kernel, ids: int | Array, parents: int | Array | None = None) -> int:
        links, capacity = self.links, len(self._directory.live)
        if len(links.parent) < capacity:
            for name in ("parent", "first_child", "next_sibling", "previous_sibling", "visited", "found"):
                setattr(links, name, grown(getattr(links, name), capacity, -1))
        if isinstance(ids, int):
            self._one_subject[0], links.subjects = ids & INDEX_MASK, self._one_subject
            if parents is not None:
                self._one_parent[0] = -1 if parents < 0 else parents & INDEX_MASK
                links.new_parents = self._one_parent
        else:
            links.subjects = ids & INDEX_MASK
            if parents is not None:
                # The index, or -1 for NO_ENTITY.
                links.new_parents = np.full(len(ids), np.asarray(parents).astype(np.int32), np.int64)
        result = job(links, end=len(links.subjects))
        if job is not _relink and job is not _find_children:
            links.first_walk += len(links.subjects)
        return result

    def link(self, ids: int | Array, parents: int | Array) -> None:
        self.in_use = True
        self._run(_relink, ids, parents)

    def detach(self, ids: int | Array) -> None:
        if self.in_use:
            self._run(_relink, ids, NO_ENTITY)

    def has_children(self, entity: int) -> bool:
        index, first_child = entity & INDEX_MASK, self.links.first_child
        return index < len(first_child) and first_child[index] >= 0

    def descendants(self, ids: Array) -> Array:
        """Those that are not among `ids`, sorted: the order of the links does not survive a restore."""
        count = self._run(_find_families, ids) if self.in_use else 0
        return np.sort(self._directory.live[self.links.found[len(ids) : count]])

    def children(self, ids: int | Array) -> Array:
        count = self._run(_find_children, ids) if self.in_use else 0
        return np.sort(self._directory.live[self.links.found[:count]])


class Hierarchy(LinkIndex):
    """It has no cycles."""

    def parent_indices(self) -> Array:
        """Each entity's parent's index, or -1."""
        return grown(self.links.parent, len(self._directory.live), -1)

    def attach(self, ids: int | Array, parents: Array) -> None:
        """Change nothing if it would make a cycle."""
        if isinstance(ids, int) and not self.has_children(ids) and (parent := parents.item()) != ids:
            return self.link(ids, parent)
        ids = as_array(ids)
        previous = self.parent_indices()[ids & INDEX_MASK].astype(np.int64)
        self.link(ids, parents)
        if looping := self._run(_find_cycle, ids):
            chain = [looping - 1]
            while len(chain) < 8 and (len(chain) == 1 or chain[-1] != chain[0]):
                chain.append(int(self.links.parent[chain[-1]]))
            self._run(_relink, ids, previous)
            names = [entity_name(int(self._directory.generation[index]) << 32 | index) for index in chain]
            cut = "" if chain[-1] == chain[0] else " -> ..."
            raise InvalidValue(
                f"Parent would make entity {names[0]} its own ancestor: {' -> '.join(names)}{cut}"
            )

    def lineage(self, ids: Array) -> tuple[Array, Array, Array]:
        if not self.in_use:
            return ids, np.full(len(ids), -1, np.int32), np.arange(len(ids))
        count = self._run(_find_ancestors, ids)
        indices = self.links.found[:count].copy()
        # `found` is free now, and serves as a map from an entity's index to its position.
        position, parents = self.links.found, self.links.parent[indices]
        position[indices] = np.arange(count)
        return (
            self._directory.live[indices],
            np.where(parents < 0, parents, position[parents]),
            position[ids & INDEX_MASK],
        )
