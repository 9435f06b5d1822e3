"""What its 8-bit layers cost a height model on real sites, against the same weights in PyTorch's floats.

python benchmarks/eight_bits.py default site_rgb.tif ...      # each with its site_ndsm.tif
"""

import sys

import numpy as np

import reliefkit
from reliefkit.jobs.height.model import HeightModel, load_network
from reliefkit.jobs.height.tiles import Tile
from reliefkit.jobs.height.validation import predict_tile
from reliefkit.measure.metrics import height_errors
from reliefkit.raster.imagery import survey
from reliefkit.runtime import pytorch
from reliefkit.runtime.folder import find_model


def main():
    shipped = HeightModel.load(find_model("height", sys.argv[1]))
    (network := load_network(shipped.source)).finish()
    print("| Site | RMSE in floats, m | At 8 bits, m | Change |\n|---|---|---|---|")
    for path in sys.argv[2:]:
        imagery, truth = survey(reliefkit.Raster.open(path)), reliefkit.Raster.open(path.replace("_rgb.", "_ndsm."))
        image, height = imagery.photo.read(), np.asarray(truth)
        tile = Tile(path, imagery.location.pixel_size, image, height, np.zeros(height.shape, np.uint8))
        known = ~np.isnan(height + image[0])
        floats, small = (
            height_errors(predict_tile(run, shipped.recipe, tile)[0][known], height[known])["rmse"]
            for run in (pytorch.runner(network), shipped.network)
        )
        print(f"| {truth.name} | {floats:.3f} | {small:.3f} | {small / floats - 1:+.1%} |", flush=True)


if __name__ == "__main__":
    main()
