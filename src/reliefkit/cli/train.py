import logging
import os
from pathlib import Path
from typing import Annotated

from typer import Option

import reliefkit
from reliefkit.cli import shared


def train(
    job: shared.Job,
    data: shared.Data,
    out: shared.Out,
    start: Annotated[str | None, Option("--from", metavar="MODEL", help="The model to fine-tune.")] = None,
    recipe: Annotated[Path | None, Option(metavar="TOML", help="What to train, on which sites, and how.")] = None,
    minutes: Annotated[float | None, Option(metavar="N", help="How long to train. Fine-tuning takes 10.")] = None,
    z_unit: shared.ZUnit = None,
    trust_data: Annotated[bool, Option("--trust-data", help="Skip the checks for shifts, feet and DSMs.")] = False,
    device: shared.Device = "auto",
    overwrite: shared.Overwrite = False,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Fine-tune a model on your own data, or train one from a recipe.

    With neither --from nor --recipe, the default model is fine-tuned. The same command resumes an interrupted run.
    """
    leader = os.environ.get("RANK", "0") == "0"  # of the processes that a launcher starts
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("reliefkit").setLevel(logging.INFO if leader and not quiet else logging.WARNING)
    options = {"start": start, "recipe": recipe, "minutes": minutes, "z_unit": z_unit, "trust_data": trust_data}
    model = reliefkit.train(job, data, out, **options, device=device, overwrite=overwrite)  # type: ignore[arg-type]
    if leader and json:
        shared.print_json({"folder": model.folder, **model.manifest.model_dump()})
    elif leader and not quiet:
        print(f"{model.folder}, on the ground held out:")
        for name, figures in model.manifest.scores.items():
            print(f"  {name}: {shared.listing(figures)}")
