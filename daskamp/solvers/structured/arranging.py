"""Which found atom belongs at each place of a structure, judged by how atoms are used together."""

import numpy as np
import scipy
from scipy.sparse.csgraph import breadth_first_order, depth_first_order, minimum_spanning_tree

from daskamp.arrays import Array, unit_rows
from daskamp.priors import Groups, Tree
from daskamp.priors.linked import Linked, depths


def arrangement(prior: Linked, used: Array) -> Array:
    """The atom for each place. `used` is (samples, atoms), from 0 to 1."""
    atoms = used.shape[1]
    if atoms == 1:
        return np.zeros(1, int)
    if isinstance(prior, Tree):
        return _down_the_tree(prior.parents_of(atoms), used)
    centred = unit_rows((used - used.mean(0)).T).astype(float)
    distance = np.maximum(1 - centred @ centred.T, 1e-9)
    if isinstance(prior, Groups):
        return _in_groups(prior.labels_of(atoms), distance)
    links = minimum_spanning_tree(distance)
    end = breadth_first_order(links, 0, directed=False)[0][-1]
    return depth_first_order(links, end, directed=False)[0]


def _in_groups(labels: Array, distance: Array) -> Array:
    """Clusters are paired with groups by size, and then trade atoms until the sizes are right."""
    sizes = np.bincount(labels)
    hierarchy, pairs = scipy.cluster.hierarchy, distance[np.triu_indices(len(distance), 1)]
    found = hierarchy.cut_tree(hierarchy.linkage(pairs, "average"), len(sizes))[:, 0]
    cluster = np.argsort(np.bincount(found))[np.argsort(np.argsort(sizes))]
    members, likeness = found == cluster[:, None], (1 - distance) * (1 - np.eye(len(labels)))
    for _ in range(3):
        order = scipy.optimize.linear_sum_assignment(
            (members @ likeness / sizes[:, None])[labels], True
        )[1]
        members = labels[np.argsort(order)] == np.arange(len(sizes))[:, None]
    return order


def _down_the_tree(parents: Array, used: Array) -> Array:
    """Level by level, the most used of the atoms that are used only with each parent."""
    rate, depth = used.mean(0), depths(parents)
    # Some of what chance gives is left in, since nothing covaries with a parent that is always on.
    kinship = np.vstack([used.T @ used / len(used) - 0.9 * np.outer(rate, rate), rate])
    order, left = np.full(len(parents) + 1, -1), np.arange(len(parents))
    for level in range(depth.max() + 1):
        places = np.flatnonzero(depth == level)
        chosen = scipy.optimize.linear_sum_assignment(
            kinship[order[parents[places]]][:, left], True
        )[1]
        order[places], left = left[chosen], np.delete(left, chosen)
    return order[:-1]
