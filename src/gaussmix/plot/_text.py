"""Users' words in a figure: never mathematics, and in a font that has their letters."""

import functools
import re
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.font_manager import FontProperties, fontManager

_LONGEST = 40
_CJK_FAMILIES = (
    "Noto Sans CJK SC",
    "Noto Sans SC",
    "Source Han Sans SC",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "SimHei",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "Noto Sans CJK JP",
    "Droid Sans Fallback",
    "Arial Unicode MS",
)


def literal(words: str, longest: int = _LONGEST, width: int | None = None) -> dict[str, Any]:
    """The properties of a `Text` that shows these words as they are, in lines of this width."""
    words = " ".join("".join(c if c.isprintable() else " " for c in words).split())
    if len(words) > longest:  # The end often tells similar names apart.
        words = f"{words[: longest - 11]}…{words[-10:]}"
    if width:
        words = "\n".join(_wrapped(words, width))
    families = list(rcParams["font.family"])
    if not words.isascii():
        families += _cjk_families()
    return {"text": words, "parse_math": False, "usetex": False, "fontfamily": families}


def _wrapped(words: str, width: int) -> list[str]:
    """A column's name may break after an underscore too."""
    lines = [""]
    for piece in re.findall(rf"[^\s_.-]{{0,{width}}}[\s_.-]?", words):
        lines += [""] * (len(lines[-1] + piece.rstrip()) > width and bool(lines[-1]))
        lines[-1] += piece
    return [line.rstrip() for line in lines]


@functools.cache
def _cjk_families() -> list[str]:
    """The best installed one, if any. Naming an absent family would log a warning per label."""
    if not _listed_cjk_families():
        _list_new_fonts()
    return _listed_cjk_families()[:1]


def _listed_cjk_families() -> list[str]:
    listed = set(fontManager.get_font_names())
    return [family for family in _CJK_FAMILIES if family in listed]


def _list_new_fonts() -> None:
    """Matplotlib keeps its first list of fonts for good, so it misses any installed later."""
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in fontManager.ttflist}:
        try:
            if FontProperties(fname=path).get_name() in _CJK_FAMILIES:
                fontManager.addfont(path)
        except (OSError, RuntimeError):  # a format that FreeType cannot scale
            continue
