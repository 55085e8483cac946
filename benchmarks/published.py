"""`SVC` beside published test accuracies. Exits with 1 if one is not reproduced or a fit is not certified.

python benchmarks/published.py DATA

svmguide1: Hsu, Chang and Lin, A Practical Guide to Support Vector Classification. The others: the worst and best
of five tuned methods in Hsu and Lin (2002), as quoted by Rifkin and Klautau (2004); C and gamma are not theirs.
"""

import sys

import numpy as np
import svmatlas as sa
from datasets import load_standard_split
from sklearn.preprocessing import MinMaxScaler

LIBSVM_TOLERANCE = 1e-3  # the published runs' tolerance, so they may classify a row with a smaller |f| either way
RUNS = [  # data, scaled to [-1, 1], C, gamma, published accuracy from and to (%)
    ("svmguide1", False, 1, 1 / 4, 66.925, 66.925),
    ("svmguide1", True, 1, 1 / 4, 96.15, 96.15),
    ("svmguide1", True, 2, 2, 96.875, 96.875),
    ("dna", False, 2**3, 2**-6, 95.447, 95.869),
    ("letter", True, 2**4, 2**2, 97.68, 97.98),
    ("shuttle", True, 2**11, 2**3, 99.910, 99.938),
]


def main(data_directory):
    print(f"{'data':<18}{'C':>6}{'gamma':>10}{'correct':>14}{'accuracy':>10}{'published':>18}{'gap':>9}")
    has_failure = False
    for name, scaled, C, gamma, min_accuracy, max_accuracy in RUNS:
        X, y, X_test, y_test = load_standard_split(data_directory, name)
        if scaled:
            scaler = MinMaxScaler((-1, 1)).fit(X)
            X, X_test = scaler.transform(X), scaler.transform(X_test)
        model = sa.SVC(C=C, gamma=gamma).fit(X, y)
        correct_count = int((model.predict(X_test) == y_test).sum())
        accuracy = round(100 * correct_count / len(y_test), 3)
        scores = model.decision_function(X_test)
        borderline_count = int((np.abs(scores) < LIBSVM_TOLERANCE).sum()) if scores.ndim == 1 else 0
        accuracy_tolerance = 100 * borderline_count / len(y_test)
        is_reproduced = (
            round(min_accuracy - accuracy_tolerance, 3) <= accuracy <= round(max_accuracy + accuracy_tolerance, 3)
        )
        note = ""
        if not (is_reproduced and model.certificate_.ok):
            note = "  MISSED"
            has_failure = True
        elif not min_accuracy <= accuracy <= max_accuracy:
            note = f"  {borderline_count} with |f| < {LIBSVM_TOLERANCE:g}"
        published = f"{min_accuracy:g}" if min_accuracy == max_accuracy else f"{min_accuracy:g} to {max_accuracy:g}"
        print(
            f"{name + ', scaled' * scaled:<18}{C:>6g}{gamma:>10g}{f'{correct_count}/{len(y_test)}':>14}{accuracy:>10g}"
            f"{published:>18}{model.certificate_.gap:>9.0e}{note}"
        )
    return int(has_failure)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
