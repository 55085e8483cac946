"""A small problem for each formulation, shared by the tests of files, pictures and commands."""

import numpy as np
import svmatlas as sa


def blobs(classes=2, width=2, spread=0.9, rows=24, seed=0):
    codes = np.arange(rows) % classes
    centres = 2 * np.cos(1.7 * codes[:, None] + 1.5 * np.arange(width)) + 1
    return centres + spread * np.random.default_rng(seed).normal(size=(rows, width)), codes


def problem_of(name, kernel=None, labels=(3, 7, 9), width=2, **keywords):
    X, codes = blobs(3 if name == "msvm" else 2, width, 0.3 if name == "hard_margin" else 1.3)
    y, keywords = np.array(labels)[codes], keywords | {"kernel": kernel or sa.Linear()}
    if name == "enclosing_sphere":
        return sa.EnclosingSphere(X, C=0.2, **keywords)
    if name == "one_class":
        return sa.OneClass(X + 3, **keywords)
    if name == "s3vm":
        return sa.S3VM(X[4:], y[4:], X_unlabeled=X[:4], **keywords)
    return sa.catalogue[name](X, y, **keywords, **{"power_hinge": {"p": 3}, "nu_svm": {"nu": 0.7}}.get(name, {}))
