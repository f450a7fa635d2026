"""Where the style sheets are: in the package once it is installed, and beside it in a clone."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[2]
STYLES = _PACKAGE / "styles" if (_PACKAGE / "styles").is_dir() else _PACKAGE.parent / "styles"
