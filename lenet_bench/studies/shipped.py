"""The study files that come with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


def shipped_studies() -> dict[str, Path]:
    """Each shipped study by name. A wheel has them inside the package, a checkout beside it."""
    folder = _PACKAGE / "shipped_studies"
    if not folder.is_dir():
        folder = _PACKAGE.parent / "studies"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}
