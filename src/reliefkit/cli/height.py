import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import reliefkit
from reliefkit.cli import shared


def height(
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="With pixels of 2 cm to 2 m.", readable=False)],
    out: shared.Out,
    model: shared.ModelName = "default",
    pixel_size: shared.PixelSize = None,
    resolution: shared.Resolution = None,
    bands: shared.Bands = None,
    average_flips: Annotated[bool, Option("--average-flips", help="Average 8 flips and rotations.")] = False,
    device: Annotated[Literal["cpu", "cuda", "mps"], Option(help="A GPU needs the train extra.")] = "cpu",
    workers: shared.Workers = None,
    overwrite: shared.Overwrite = False,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Height above ground, its uncertainty and land cover, from one image.

    Writes ndsm.tif, sigma.tif, classes.tif, preview.png and report.json. Several images go to DIR/<stem>/.
    """

    def show(results: Sequence[Any]) -> None:
        if json:
            reports = [{"folder": result.folder, **result.report} for result in results]
            shared.print_json(reports if len(images) > 1 else reports[0])
        for result in () if quiet or json else results:
            figures = result.report["figures"]
            for warning in result.report["warnings"]:
                print(f"warning: {result.report['inputs']['image']['name']}: {warning}", file=sys.stderr)
            print(
                f"{result.folder}: mean height {figures['mean_height_m']:.1f} m, "
                f"tallest {figures['max_height_m']:.1f} m, mean sigma {figures['mean_sigma_m']:.1f} m"
            )

    try:
        with shared.progress_bar(quiet) as progress:
            done = reliefkit.height(
                images if len(images) > 1 else images[0],
                out,
                model=model,
                pixel_size=pixel_size,
                resolution=resolution,
                bands=bands,
                average_flips=average_flips,
                device=device,
                workers=workers,
                overwrite=overwrite,
                progress=progress,
            )
    except reliefkit.BatchError as error:
        show(error.results)
        raise
    show(done if isinstance(done, list) else [done])
