"""Linear SVMs as a cvxpy user would write them, for a general solver at its default settings."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import svmatlas as sa

PENALTIES = {"soft_margin": lambda w: cp.sum_squares(w) / 2, "l1_svm": cp.norm1, "rlp": lambda w: 0}


@dataclass
class CvxpyBaseline:
    """The formulation `name` at C = 1, with the part of scikit-learn's interface that the benchmark uses."""

    name: str
    form: str
    solver: str

    def fit(self, X, y):
        self.X = X
        self.signs = np.where(y == y.max(), 1.0, -1.0)
        self.variables = getattr(self, f"_solve_{self.form}")(X, self.signs)
        return self

    def predict(self, X):
        return X @ self.variables["w"] + self.variables["b"] > 0

    @property
    def certificate_(self):
        return sa.certify(sa.catalogue[self.name](self.X, self.signs), **self.variables)

    def _solve_primal(self, X, y):
        w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y), nonneg=True)
        margins = cp.multiply(y, X @ w + b) >= 1 - xi
        cp.Problem(cp.Minimize(cp.sum(xi) + PENALTIES[self.name](w)), [margins]).solve(self.solver)
        return {"w": w.value, "b": b.value, "alpha": margins.dual_value}

    def _solve_dual(self, X, y):
        alpha = cp.Variable(len(y), bounds=[0, 1])
        v = X.T @ cp.multiply(y, alpha)
        balance = y @ alpha == 0
        norm_constraints = {"soft_margin": [], "l1_svm": [v <= 1, v >= -1], "rlp": [v == 0]}[self.name]
        objective = cp.sum(alpha) - (0 if norm_constraints else cp.sum_squares(v) / 2)
        cp.Problem(cp.Maximize(objective), [balance, *norm_constraints]).solve(self.solver)
        w = (
            norm_constraints[0].dual_value - sum(constraint.dual_value for constraint in norm_constraints[1:])
            if norm_constraints
            else v.value
        )
        return {"w": w, "b": balance.dual_value, "alpha": alpha.value}
