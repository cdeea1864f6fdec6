"""Fonts for labels in scripts that matplotlib's own font lacks, such as Japanese."""

import contextlib
import logging

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

_LOG = logging.getLogger("jbea")


def add_fallback_fonts(figure: Figure) -> None:
    """Gives the labels installed fonts for all their characters, or says which have none."""
    labels = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    missing = {character for label in labels for character in label.get_text()} - {"\n"}
    default = font_manager.findfont(font_manager.FontProperties())
    missing -= _drawn_by(default, missing)
    fallbacks = []
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name):
        # The font of last resort has a box for every character.
        usable = font.style == "normal" and not font.name.startswith("Last Resort")
        if missing and usable and (drawn := _drawn_by(font.fname, missing)):
            fallbacks.append(font.name)
            missing -= drawn
    for label in labels:
        label.set_fontfamily([*label.get_fontfamily(), *fallbacks])
    if missing:
        _LOG.warning(
            "matplotlib knows no font with the characters %s, so the figure has boxes for them. "
            "Install one, such as Noto Sans, and delete matplotlib's cache of fonts.",
            "".join(sorted(missing))[:20],
        )


def _drawn_by(file: str, characters: set[str]) -> set[str]:
    with contextlib.suppress(OSError, RuntimeError):  # it was removed, or cannot be scaled
        font = font_manager.get_font(file)
        return {character for character in characters if font.get_char_index(ord(character))}
    return set()
