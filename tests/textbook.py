"""A plain SMO for the soft margin that shares no code with svmatlas, and the bugs that can be injected into it."""

import numpy as np

# Bugs that a problem of a few rows reveals.
SMALL_BUGS = (
    "sign_of_b",
    "b_over_bounded_vectors",
    "b_zero_without_free_vectors",
    "b_from_one_side",
    "ignored_weights",
    "weights_normalised",
    "zero_weight_kept",
    "missing_equality",
    "early_stop",
    "loose_tolerance",
    "C_over_n",
    "C_times_n",
    "no_upper_bound",
    "signed_alpha",
    "kernel_ignored",
    "zero_curvature_stop",
    "first_label_positive",
    "small_alpha_dropped",
)
# Bugs that need many rows, features or iterations, or unusual parameters.
SCALE_BUGS = (
    "stale_cache",
    "never_unshrunk",
    "iteration_limit",
    "trailing_rows_dropped",
    "trailing_features_dropped",
    "support_count_overflow",
    "C_capped",
    "C_floored",
    "coef0_fixed",
    "degree_capped",
    "tiny_alpha_dropped",
)
CACHE_ROW_COUNT = 64
VECTOR_WIDTH = 16
SHRINK_INTERVAL = 100


def compute_gram_matrix(problem, bug):
    X = problem.X
    kernel = problem.kernel
    if bug == "trailing_features_dropped" and X.shape[1] > VECTOR_WIDTH:
        X = X[:, : X.shape[1] // VECTOR_WIDTH * VECTOR_WIDTH]
    if bug == "coef0_fixed" and hasattr(kernel, "coef0"):
        return (kernel.gamma * X @ X.T + 1) ** kernel.degree
    if bug == "degree_capped" and hasattr(kernel, "degree"):
        return (kernel.gamma * X @ X.T + kernel.coef0) ** min(kernel.degree, 3)
    return X @ X.T if bug == "kernel_ignored" else kernel(X, X)


def compute_costs(problem, bug):
    row_count = len(problem.y)
    weights = problem.sample_weight
    if weights is None or bug == "ignored_weights":
        weights = np.ones(row_count)
    if bug == "weights_normalised":
        weights = weights / weights.mean()
    if bug == "zero_weight_kept":
        weights = weights + (weights == 0)
    if bug == "trailing_rows_dropped" and row_count > 4 * VECTOR_WIDTH:
        weights = weights * (np.arange(row_count) < row_count // VECTOR_WIDTH * VECTOR_WIDTH)
    C = problem.C
    cost_by_bug = {
        "C_over_n": C / row_count,
        "C_times_n": C * row_count,
        "no_upper_bound": 50 * C,
        "C_capped": min(C, 1e4),
        "C_floored": max(C, 1e-2),
    }
    return cost_by_bug.get(bug, C) * weights


def get_iteration_limit(bug, row_count):
    if bug in SMALL_BUGS or (bug == "stale_cache" and row_count > CACHE_ROW_COUNT):  # these may never converge
        return row_count if bug == "early_stop" else 2_000
    return 10_000 if bug == "iteration_limit" else 1_000_000


def smo(problem, bug=None):
    y = problem.y.astype(float)
    if bug == "first_label_positive":
        y = y * y[0]
    K = compute_gram_matrix(problem, bug)
    diagonal = K.diagonal()
    costs = compute_costs(problem, bug)
    lower = np.minimum(0, y * costs)
    upper = np.maximum(0, y * costs)
    u = np.zeros(len(y))  # y∘α
    gradient = y.copy()  # y − Ku
    is_active = np.ones(len(y), dtype=bool)
    cache = {}

    def get_row(row):
        return cache.setdefault(row % CACHE_ROW_COUNT, K[row]) if bug == "stale_cache" else K[row]

    for iteration in range(get_iteration_limit(bug, len(y))):
        rising = np.where(is_active & (u < upper), gradient, -np.inf)
        falling = np.where(is_active & (u > lower), gradient, np.inf)
        i = rising.argmax()
        if rising[i] - falling.min() < (1e-2 if bug == "loose_tolerance" else 1e-10):
            break
        if bug == "never_unshrunk" and iteration % SHRINK_INTERVAL == SHRINK_INTERVAL - 1:
            is_active = (rising >= falling.min()) | (falling <= rising[i])
        curvatures = np.maximum(diagonal[i] + diagonal - 2 * get_row(i), 1e-12)
        j = (np.maximum(rising[i] - falling, 0) ** 2 / curvatures).argmax()
        if bug == "zero_curvature_stop" and curvatures[j] == 1e-12:
            break
        step = min((gradient[i] - gradient[j]) / curvatures[j], upper[i] - u[i], u[j] - lower[j])
        u[i] = min(u[i] + step, upper[i])
        u[j] = max(u[j] - step, lower[j])
        gradient -= step * (get_row(i) - get_row(j))
        if bug == "missing_equality" and iteration == 0:  # one variable moves alone, which breaks yᵀα = 0
            u[j] = max(u[j] - step, lower[j])
            gradient = y - K @ u

    b = compute_intercept(y, u, gradient, is_active & (u < upper), is_active & (u > lower), bug)
    u[np.abs(u) < {"small_alpha_dropped": 0.02, "tiny_alpha_dropped": 1e-8}.get(bug, 0)] = 0
    if bug == "support_count_overflow":
        support = np.flatnonzero(u)
        u[support[len(support) % 256 :]] = 0
    return {"alpha": u if bug == "signed_alpha" else np.abs(u), "b": b}


def compute_intercept(y, u, gradient, can_rise, can_fall, bug):
    largest = gradient[can_rise].max()
    smallest = gradient[can_fall].min()
    intercept_by_bug = {
        "sign_of_b": -(largest + smallest) / 2,
        "b_over_bounded_vectors": gradient[u != 0].mean() if u.any() else 0,
        "b_zero_without_free_vectors": largest if (can_rise & can_fall).any() else 0,
        "b_from_one_side": gradient[y > 0].max(),
    }
    return intercept_by_bug.get(bug, (largest + smallest) / 2)
