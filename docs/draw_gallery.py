"""Run each example, and save its figure in docs/images."""

import io
import runpy
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
from PIL import Image

DOCS = Path(__file__).parent
WIDTH = 1000  # pixels, at most


def main() -> None:
    plt.switch_backend("agg")
    for script in sorted((DOCS.parent / "examples").glob("*.py")):
        print(f"\n{script.name}")
        with mock.patch.object(plt, "show"):
            runpy.run_path(str(script), run_name="__main__")
        figure, png = plt.gcf(), io.BytesIO()
        figure.savefig(png, format="png", dpi=min(100, WIDTH / figure.get_figwidth()))
        plt.close(figure)
        # A palette makes the file about a third of the size.
        image = Image.open(png).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
        image.save(DOCS / "images" / f"{script.stem}.png", optimize=True)


if __name__ == "__main__":
    main()
