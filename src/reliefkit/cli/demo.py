import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

import reliefkit
from reliefkit.cli import shared


def demo(
    out: shared.Out = Path("demo"),
    seed: Annotated[int, Option(help="Another number gives other scenes.")] = 0,
    browser: Annotated[bool, Option(help="Open the viewer at the end.")] = True,
    overwrite: shared.Overwrite = False,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Run the jobs on synthetic scenes, compare the results with their truth, and open the viewer."""
    from reliefkit.api.view import open_browser

    with shared.progress_bar(quiet) as progress:
        result = reliefkit.demo(out, seed=seed, overwrite=overwrite, progress=progress)
    errors, scores = result.errors, result.scores
    if json:
        places = {"image": result.image, "folder": result.height.folder, "page": result.page}
        shared.print_json({"synthetic": True, **places, "errors": errors, "scores": scores})
    if json or quiet:
        return
    print("Generated a synthetic town and hills, and ran:")
    for command in result.commands:
        print(f"  {shlex.join(command)}")
    print("Against the synthetic truth (real scenes are harder):")
    print("  height      RMSE {rmse:.2f} m, correlation {correlation:.2f}".format(**errors))
    print("  refine      RMSE {rmse_before:.2f} m before, {rmse:.2f} m after".format(**scores["refine"]))
    print("  landslides  F1 {f1:.2f}".format(**scores["landslides"]))
    print("  change      {cut_m3:,.0f} m3 removed, of a true {true_cut_m3:,.0f}".format(**scores["change"]))
    opened = browser and open_browser(result.page.absolute().as_uri())
    print(f"Opened {result.page}." if opened else f"Open {result.page} in a browser to see the town in 3D.")
