"""What fine-tuning gains: train on the west of one site, and score both models on its east, 30 m away.

python benchmarks/tuning.py height site_rgb.tif site_ndsm.tif
python benchmarks/tuning.py refine site_stereo.tif site_lidar.tif
"""

import argparse
import logging
import tempfile
from pathlib import Path

import rasterio
from rasterio.windows import Window

import reliefkit

WEST, GAP = 0.6, 30.0  # of the site, and metres


def save_parts(path, folder):
    with rasterio.open(path) as source:
        edge = round(WEST * source.width)
        for side, (first, last) in {
            "west": (0, edge),
            "east": (edge + round(GAP / source.res[0]), source.width),
        }.items():
            window = Window(first, 0, last - first, source.height)
            profile = {key: source.profile[key] for key in ("driver", "count", "dtype", "crs", "nodata", "height")}
            profile |= {"width": window.width, "transform": source.window_transform(window)}
            (folder / side).mkdir(exist_ok=True)
            with rasterio.open(folder / side / f"site_{path.stem.rpartition('_')[2]}.tif", "w", **profile) as part:
                part.write(source.read(window=window))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=("height", "refine"))
    parser.add_argument("layers", nargs="+", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("reliefkit").setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as name:
        for path in arguments.layers:
            save_parts(path, folder := Path(name))
        tuned = reliefkit.train(arguments.job, folder / "west", folder / "model", minutes=arguments.minutes)
        old, new = (reliefkit.score(arguments.job, folder / "east", model=model) for model in ("default", tuned.folder))
    print(f"default: {old}\ntuned: {new}\nRMSE cut by {1 - new['rmse'] / old['rmse']:.1%}")


if __name__ == "__main__":
    main()
