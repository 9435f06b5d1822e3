"""Whether the DEM, or a second encoder, helps the landslide model: differences in F1, with bootstrap intervals.

The folders hold labelled scenes, as for `reliefkit train`. Scenes are the blocks that are drawn.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from reliefkit.api.training.packing import Packing
from reliefkit.jobs.landslides.dataset import tile_of
from reliefkit.jobs.landslides.model import LandslideModel
from reliefkit.jobs.landslides.validation import predict_tile
from reliefkit.measure.bootstrap import paired_difference
from reliefkit.measure.metrics import mask_counts
from reliefkit.runtime.folder import find_model
from reliefkit.training.sites import EVERYTHING, Wanted, packed_sites


def tiles_in(folder):
    with tempfile.TemporaryDirectory() as scratch:
        Packing(folder, Path(scratch), ["train"], trust=True).add(wanted := Wanted("scene", EVERYTHING))
        return list(map(tile_of, packed_sites(Path(scratch), wanted)))


def counts(name, tiles):
    model = LandslideModel.load(find_model("landslides", name))
    return np.array([mask_counts(predict_tile(model.network, t) >= model.threshold, t.mask == 1) for t in tiles]).T


def compare(title, ours, theirs):
    found = paired_difference(ours, theirs, lambda sums: 2 * sums[0] / np.maximum(sums[1] + sums[2], 1))
    figures = "{result:.3f} | {baseline:.3f} | {difference:+.3f} ({low:+.3f} to {high:+.3f})".format(**found)
    print(f"| {title} | {ours.shape[1]} | {figures} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--encoders", nargs=2, metavar=("DUAL", "SINGLE"), help="two models that were trained alike")
    arguments = parser.parse_args()
    print("| Comparison | Scenes | F1 | Against | Difference, with its 95% interval |\n|---|---|---|---|---|")
    for tiles in map(tiles_in, arguments.folders):
        if tiles[0].dem is not None:
            whole = counts("default", tiles)
            compare("With the DEM, against without", whole, counts("default", [replace(t, dem=None) for t in tiles]))
            plain = [replace(tile, dem=None, image=tile.image[:3]) for tile in tiles]
            compare("All bands and the DEM, against colour alone", whole, counts("default", plain))
        if arguments.encoders:
            compare("Two encoders, against one", *(counts(name, tiles) for name in arguments.encoders))


if __name__ == "__main__":
    main()
