import logging
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import reliefkit
from reliefkit.cli import shared


def train(
    job: Annotated[
        Literal["height", "refine", "landslides"], Argument(metavar="JOB", help="height, refine or landslides")
    ],
    data: Annotated[Path, Argument(metavar="DATA_DIR", help="The folder that the recipe's patterns start from.")],
    out: shared.Out,
    recipe: Annotated[Path, Option(metavar="TOML", help="What to train, on which tiles, and for how long.")],
    device: Annotated[Literal["auto", "cpu", "cuda", "mps"], Option(help="Where to train.")] = "auto",
    overwrite: shared.Overwrite = False,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Train a model from a recipe. The same command resumes an interrupted run."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("reliefkit").setLevel(logging.ERROR if quiet else logging.INFO)
    model = reliefkit.train(job, data, out, recipe=recipe, device=device, overwrite=overwrite)
    if json:
        shared.print_json({"folder": model.folder, **model.manifest.model_dump()})
    elif not quiet:
        print(f"{model.folder}, on the data held out:")
        for name, figures in model.manifest.scores.items():
            print(f"  {name}: " + ", ".join(f"{key} {value:.2f}" for key, value in figures.items()))
