import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

import reliefkit
from reliefkit.cli import shared


def demo(
    out: shared.Out = Path("demo"),
    seed: Annotated[int, Option(help="Another number gives another town.")] = 0,
    overwrite: shared.Overwrite = False,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Estimate heights for a synthetic town, and compare them with its truth."""
    with shared.progress_bar(quiet) as progress:
        result = reliefkit.demo(out, seed=seed, overwrite=overwrite, progress=progress)
    folder, errors = result.height.folder, result.errors
    if json:
        shared.print_json({"synthetic": True, "image": result.image, "folder": folder, "errors": errors})
    elif not quiet:
        print("Generated a synthetic town, and ran:")
        print(f"  {shlex.join(['reliefkit', 'height', str(result.image), '-o', str(folder)])}")
        print(f"Against the synthetic truth: RMSE {errors['rmse']:.2f} m, correlation {errors['correlation']:.2f}.")
        print(f"Real images are harder. Look at {folder / 'preview.png'}")
