"""A soft-margin SMO with shrinking and a least-recently-used row cache: the subject of `mutation.py`.

It shares no code with svmatlas. The working-set selection is that of Fan, Chen and Lin (2005), and the shrinking
that of Joachims (1999). The variables are u = y∘α, and the gradient of the dual objective is y − Ku.
"""

import numpy as np

TOLERANCE = 1e-9
MIN_CURVATURE = 1e-12
CACHE_ROW_COUNT = 64
SHRINK_INTERVAL = 100


def evaluate_kernel(kernel, dot_products, left_norms, right_norms):
    name = type(kernel).__name__
    if name == "RBF":
        return np.exp(-kernel.gamma * (left_norms + right_norms - 2 * dot_products))
    if name == "Polynomial":
        return (kernel.gamma * dot_products + kernel.coef0) ** kernel.degree
    return dot_products


class RowCache:
    def __init__(self, X, kernel):
        self.X = X
        self.kernel = kernel
        self.norms = (X * X).sum(axis=1)
        self.diagonal = evaluate_kernel(kernel, self.norms, self.norms, self.norms)
        self.storage = np.zeros((CACHE_ROW_COUNT, len(X)))
        self.slot_by_row = {}  # least recently used first

    def get_row(self, row):
        if row in self.slot_by_row:
            slot = self.slot_by_row.pop(row)
        else:
            slot = len(self.slot_by_row)
            if slot >= CACHE_ROW_COUNT:
                slot = self.slot_by_row.pop(next(iter(self.slot_by_row)))
            self.storage[slot] = evaluate_kernel(self.kernel, self.X @ self.X[row], self.norms, self.norms[row])
        self.slot_by_row[row] = slot
        return self.storage[slot]


def reconstruct_gradient(cache, y, u):
    gradient = y.copy()
    for row in np.flatnonzero(u != 0):
        gradient -= u[row] * cache.get_row(row)
    return gradient


def solve(problem):
    y = problem.y.astype(float)
    weights = 1 if problem.sample_weight is None else problem.sample_weight
    costs = problem.C * weights
    lower = np.minimum(0, y * costs)
    upper = np.maximum(0, y * costs)
    cache = RowCache(problem.X, problem.kernel)
    u = np.zeros(len(y))
    gradient = y.copy()
    active = np.arange(len(y))
    iteration = 0
    while True:
        can_rise = u[active] < upper[active]
        can_fall = u[active] > lower[active]
        rising = np.where(can_rise, gradient[active], -np.inf)
        falling = np.where(can_fall, gradient[active], np.inf)
        largest = rising.max()
        smallest = falling.min()
        if largest - smallest < TOLERANCE:
            if len(active) == len(y):
                return {"alpha": y * u, "b": (largest + smallest) / 2}
            gradient = reconstruct_gradient(cache, y, u)
            active = np.arange(len(y))
            continue

        i = active[rising.argmax()]
        row_i = cache.get_row(i)[active]
        curvatures = np.maximum(cache.diagonal[i] + cache.diagonal[active] - 2 * row_i, MIN_CURVATURE)
        position = (np.maximum(largest - falling, 0) ** 2 / curvatures).argmax()
        j = active[position]
        step = min((largest - gradient[j]) / curvatures[position], upper[i] - u[i], u[j] - lower[j])
        u[i] = min(u[i] + step, upper[i])
        u[j] = max(u[j] - step, lower[j])
        gradient[active] -= step * (row_i - cache.get_row(j)[active])

        iteration += 1
        if iteration % SHRINK_INTERVAL == 0:
            active = active[(rising >= smallest) | (falling <= largest)]
