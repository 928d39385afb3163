"""Numeric columns that name rows instead of measuring them.

Values alone never decide: doses, days and ages also count 1, 2, 3. So the name has to agree,
unless there is none and the first column does nothing but count the rows.
"""

import re

import polars as pl

_ID_WORDS = {"id", "uid", "pid", "identifier", "编号", "序号", "学号"}
_NUMBER_WORDS = {"no", "nr", "num", "number", "#"}
_COUNTER_NAMES = re.compile(
    r"(unnamed \d+|index level \d+|index|idx|row|rownames|obs|case|sample|subject|record|patient|#|"
    r"((row|obs|case|sample|subject|record|patient|serial|s) |id)?(no|nr|num|number))"
)
_FEWEST_ROWS_TO_TELL = 20


def is_named_as_identifier(name: str) -> bool:
    return not _ID_WORDS.isdisjoint(_words(name)[-1:])


def is_identifier(name: str, values: pl.Series, leads_headless_table: bool) -> bool:
    words = _words(name)
    numbered = bool(words) and words[-1] in _NUMBER_WORDS
    named_id = not _ID_WORDS.isdisjoint(words[-1 - numbered :])
    hinted = numbered or not _ID_WORDS.isdisjoint(words)
    named_counter = _COUNTER_NAMES.fullmatch(" ".join(words))
    if not (named_id or named_counter or hinted or leads_headless_table):
        return False
    values = values.drop_nulls()
    if not (values == values.floor()).all():
        return False
    if named_id:  # patient_id may repeat, but a bare ID that does could be an inner diameter
        return len(words) > 1 or values.n_unique() >= 0.9 * len(values)
    steps = values.diff().drop_nulls()
    if leads_headless_table:
        return len(values) >= _FEWEST_ROWS_TO_TELL and values[0] in (0, 1) and (steps == 1).all()
    if values.n_unique() < len(values):
        return False
    shuffled_count = (values.sort().diff().drop_nulls() == 1).all()
    if not named_counter:  # student_number, or id_student; but an atomic number rises too
        return shuffled_count and len(values) >= _FEWEST_ROWS_TO_TELL
    made_by_pandas = words[-1].isdigit()
    return made_by_pandas or shuffled_count or (steps > 0).all()


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
