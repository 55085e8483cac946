"""Node potentials (the multipliers of the flow equalities) and maximum mean cycles of the residual graph.

`arc_gains[head, tail]` is the largest directional derivative for sending flow from `tail` to `head`. A point
is optimal exactly when no cycle has a positive mean gain. On two nodes, the maximum mean cycle is the
maximal violating pair of Keerthi, Shevade, Bhattacharyya and Murthy (2001).
"""

import numpy as np

from ...core.arrays import Array, Indices, Vector
from ...core.runtime.jit import jit_strict

CENTERING_PASSES = 3


@jit_strict
def find_max_mean_cycle(arc_gains: Array, walk_gains: Array, predecessors: Array, cycle: Indices) -> tuple[float, int]:
    """Return the maximum mean of `arc_gains` over cycles, and the length m of such a cycle (Karp, 1978).

    `cycle` receives its nodes: flow goes from cycle[i + 1] to cycle[i], and cycle[m] = cycle[0].
    walk_gains[k, node] receives the largest gain of a walk of k arcs to `node`, and `predecessors` the node
    before it. Both have the shape (node_count + 1, node_count).
    """
    node_count = len(arc_gains)
    for head in range(node_count):
        walk_gains[0, head] = 0.0
    for length in range(1, node_count + 1):
        for head in range(node_count):
            best_gain = -np.inf
            best_tail = 0
            for tail in range(node_count):
                gain = walk_gains[length - 1, tail] + arc_gains[head, tail]
                if gain > best_gain:
                    best_gain = gain
                    best_tail = tail
            walk_gains[length, head] = best_gain
            predecessors[length, head] = best_tail

    max_mean = -np.inf
    end_node = -1
    for node in range(node_count):
        if walk_gains[node_count, node] > -np.inf:
            mean = np.inf
            for length in range(node_count):
                mean = min(mean, (walk_gains[node_count, node] - walk_gains[length, node]) / (node_count - length))
            if mean > max_mean:
                max_mean = mean
                end_node = node
    if end_node < 0:
        return max_mean, 0

    # Trace the walk backwards until a node repeats.
    cycle[0] = end_node
    for last in range(1, node_count + 1):
        cycle[last] = predecessors[node_count + 1 - last, cycle[last - 1]]
        for first in range(last):
            if cycle[first] == cycle[last]:
                for k in range(last - first + 1):
                    cycle[k] = cycle[first + k]
                return max_mean, last - first
    return max_mean, 0


@jit_strict
def compute_potentials(
    edges: Array, node_count: int, max_gradient_up: Vector, min_gradient_low: Vector
) -> tuple[Vector, float]:
    """Return the potentials that minimise the largest KKT violation, each centred in its interval, and that violation.

    For the group on edges[g], max_gradient_up[g] is m(α), the largest gradient of a variable that can increase,
    and min_gradient_low[g] is M(α), the smallest of one that can decrease.
    """
    arc_gains = np.full((node_count, node_count), -np.inf)
    loop_violation = -np.inf
    for g in range(len(edges)):
        head = edges[g, 0]
        tail = edges[g, 1]
        if head == tail:
            loop_violation = max(loop_violation, max(max_gradient_up[g], -min_gradient_low[g]))
        else:
            arc_gains[head, tail] = max(arc_gains[head, tail], max_gradient_up[g])
            arc_gains[tail, head] = max(arc_gains[tail, head], -min_gradient_low[g])
    walk_gains = np.empty((node_count + 1, node_count))
    predecessors = np.empty((node_count + 1, node_count), np.intp)
    max_mean = find_max_mean_cycle(arc_gains, walk_gains, predecessors, np.empty(node_count + 1, np.intp))[0]

    # The potentials are longest-path distances once every arc's gain is reduced by `max_mean`.
    potentials = np.zeros(node_count)
    reduction = max_mean if max_mean > -np.inf else 0.0
    for node in range(node_count):
        for length in range(node_count):
            potentials[node] = max(potentials[node], walk_gains[length, node] - length * reduction)
    for node in range(node_count - 1, -1, -1):
        potentials[node] -= potentials[0]

    for _ in range(CENTERING_PASSES):
        for node in range(1, node_count):
            lower = -np.inf
            upper = np.inf
            for neighbor in range(node_count):
                lower = max(lower, potentials[neighbor] + arc_gains[node, neighbor])
                upper = min(upper, potentials[neighbor] - arc_gains[neighbor, node])
            if lower > -np.inf and upper < np.inf:
                potentials[node] = (lower + upper) / 2
            elif lower > -np.inf:
                potentials[node] = lower
            elif upper < np.inf:
                potentials[node] = upper
    return potentials, max(max(max_mean, loop_violation), 0.0)
