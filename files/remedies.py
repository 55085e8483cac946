"""The keywords of `read_data` that error messages recommend."""

from collections.abc import Iterable

from ..core.messages import Remedy

SET_TARGET = Remedy("target")
SET_IGNORE = Remedy("ignore")
SET_SKIP_ROWS = Remedy("skip_rows")
SET_DELIMITER = Remedy("delimiter")
SET_SHEET = Remedy("sheet", text="sheet=NAME")
SET_INDEX_BASE = Remedy("index_base")
USE_ZERO_INDEX_BASE = Remedy("index_base", 0)
USE_HEADER = Remedy("header", True)
USE_NO_HEADER = Remedy("header", False)
USE_NO_LABELS = Remedy("labeled", False)
DROP_MISSING = Remedy("drop_missing", True)
IMPUTE = Remedy("impute", True)
DROP_UNSEEN = Remedy("drop_unseen", True)

DROP_MISSING_ADVICE = t"Fill it in, or omit such rows with {DROP_MISSING}."
EXACT_LABELS_ADVICE = t"If it is a class of its own, pass {Remedy('exact_labels', True)}."
DECIMAL_ADVICE = t"Specify the decimal mark with {Remedy('decimal', text="decimal='.' or decimal=','")}."
DAY_FIRST_ADVICE = t"Pass {Remedy('day_first', True)} or {Remedy('day_first', False)}."
NOT_A_NUMBER_ADVICE = (
    t"Correct it or remove the row. If the column holds categories, pass it as {Remedy('categorical')}; if it is not "
    t"a feature, as {SET_TARGET} or {SET_IGNORE}. If the table starts on a later line, pass {SET_SKIP_ROWS}; "
    t"if the columns are split incorrectly, pass {SET_DELIMITER}."
)
ENCODING_ADVICE = t"Save it as UTF-8, or specify its encoding, as in {Remedy('encoding', text="encoding='cp1251'")}."


def build_column_remedy(keyword: str, columns: Iterable[int]) -> Remedy:
    """Return the remedy that passes the zero-based `columns` to `keyword`, which counts from 1."""
    numbers = [column + 1 for column in columns]
    return Remedy(keyword, numbers[0] if len(numbers) == 1 else ",".join(map(str, numbers)))
