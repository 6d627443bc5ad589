"""Copy reports into `reports/published/`, cut down to what a reader of the repository uses.

    python docs/publish.py reports/activation reports/width

That is the Markdown page, its pictures in 256 colours, the study, and the tables of results.
"""

import re
import shutil
import sys
from pathlib import Path

from PIL import Image

PUBLISHED = Path(__file__).parent.parent / "reports" / "published"
TABLES = ("summary", "comparisons", "effects", "totals", "probes", "claims", "runs")
FILE_LINK = re.compile(r"(?: ·)? ?\[[^][]*\]\(([\w./-]+)\)")


def publish(report: Path, target: Path) -> None:
    page = (report / "report.md").read_text("utf-8")
    shutil.rmtree(target, ignore_errors=True)
    (target / "figures").mkdir(parents=True)
    for path in report.glob("figures/*.png"):
        picture = Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        picture.save(target / "figures" / path.name, optimize=True)
    for path in (report / "study.yaml", *(report / f"{table}.csv" for table in TABLES)):
        if path.exists() and path.read_bytes().count(b"\n") > 1:
            shutil.copy(path, target)
    page = FILE_LINK.sub(lambda link: link[0] if (target / link[1]).exists() else "\0", page)
    page = re.sub(r"^(.*:)?\0+\n\n", "", page, flags=re.M).replace("\0", "")
    (target / "report.md").write_text(page, "utf-8")


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        if PUBLISHED.resolve() in folder.resolve().parents:
            sys.exit(f"{folder} is already published")
        publish(folder, PUBLISHED / folder.name)
