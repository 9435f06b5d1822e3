from typing import Annotated, Literal

from typer import Option

import reliefkit
from reliefkit.cli import shared


def score(
    job: shared.Job,
    data: shared.Data,
    model: shared.ModelName = "default",
    split: Annotated[
        Literal["train", "validation", "test"] | None, Option(help="By default, the last there is.")
    ] = None,
    z_unit: shared.ZUnit = None,
    device: shared.Device = "cpu",
    json: shared.Json = False,
) -> None:
    """Score a model on labelled sites, or on a split of GAMUS, DFC2019 or Landslide4Sense."""
    figures = reliefkit.score(job, data, model=model, split=split, z_unit=z_unit, device=device)
    if json:
        shared.print_json(figures)
    else:
        print(shared.listing(figures))
