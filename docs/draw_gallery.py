"""Run each example, and save its figure in docs/images."""

import io
import runpy
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from PIL import Image

DOCS = Path(__file__).parent
MOST_BYTES = 78_000


def save_small(figure: Figure, path: Path) -> None:
    """As sharp as the limit allows. A palette makes the file much smaller."""
    for dpi in range(120, 50, -10):
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=dpi)
        image = Image.open(png).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
        image.save(path, optimize=True)
        if path.stat().st_size <= MOST_BYTES:
            return


def main() -> None:
    plt.switch_backend("agg")
    for script in sorted((DOCS.parent / "examples").glob("*.py")):
        print(f"\n{script.name}")
        with mock.patch.object(plt, "show"):
            runpy.run_path(str(script), run_name="__main__")
        save_small(plt.gcf(), DOCS / "images" / f"{script.stem}.png")
        plt.close()


if __name__ == "__main__":
    main()
