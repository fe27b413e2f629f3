"""Reads a FrozenLake map as people type it. Gymnasium would take any stray character for ice."""

import re
from collections.abc import Mapping

from gymnasium.envs.registration import EnvSpec

from rlmanip.errors import UsageError


def is_lake(spec: EnvSpec) -> bool:
    return str(spec.entry_point).endswith(":FrozenLakeEnv")


def check_is_one_lake(arguments: Mapping[str, object]) -> None:
    if arguments.get("desc") is None and arguments.get("map_name", "4x4") is None:
        raise UsageError(
            "without a map_name, training and evaluation would each draw another lake. "
            "Give one as desc, such as from Gymnasium's generate_random_map"
        )


def read_lake(desc: object) -> list[str]:
    """The rows, from a list of them or from one text."""
    if isinstance(desc, str):
        lines = _lines(desc.replace("\ufeff", "").strip())
    elif isinstance(desc, list):
        lines = ["".join(map(str, row)) if isinstance(row, list) else str(row) for row in desc]
    else:
        raise UsageError(f'desc must be a list of rows, such as ["SF", "HG"], not {desc!r}')
    rows = [re.sub(r"""[\s\ufeff,;"'\[\]]""", "", line).upper() for line in lines]
    rows = [row for row in rows if row]

    for number, row in enumerate(rows, 1):
        if stray := re.search("[^SFHG]", row):
            raise UsageError(f"row {number} of desc has {stray[0]!r}: a lake is S, F, H and G")
        if len(row) != len(rows[0]):
            raise UsageError(f"row {number} of desc has {len(row)} cells, not {len(rows[0])}")
    if not any("S" in row for row in rows):
        raise UsageError("desc has no start: mark one cell with S")
    return rows


def _lines(text: str) -> list[str]:
    """A shell drops the quotes from a list, and leaves a text such as [SF,HG] or [[S,F],[H,G]]."""
    if text.replace(" ", "").startswith("[["):
        return text.split("]")
    for separator in (r"[\r\n]|\\n", r"[,;/|]"):
        if re.search(separator, text):
            return re.split(separator, text)
    words = text.split()
    return words if any(len(word) > 1 for word in words) else [text]
