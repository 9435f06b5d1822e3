"""What fine-tuning gains: train on the first 60% of a site's length, and score both models on the rest, 30 m away.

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

FIRST, GAP = 0.6, 30.0  # of the site, and metres


def save_parts(path, folder):
    with rasterio.open(path) as source:
        length = max(source.shape)
        edge = round(FIRST * length)
        for side, span in {"first": (0, edge), "rest": (edge + round(GAP / source.res[0]), length)}.items():
            spans = (span, (0, source.width)) if source.height > source.width else ((0, source.height), span)
            window = Window.from_slices(*spans)
            profile = {key: source.profile[key] for key in ("driver", "count", "dtype", "crs", "nodata")}
            profile |= {"height": window.height, "width": window.width, "transform": source.window_transform(window)}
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
        tuned = reliefkit.train(arguments.job, folder / "first", folder / "model", minutes=arguments.minutes)
        old, new = (reliefkit.score(arguments.job, folder / "rest", model=model) for model in ("default", tuned.folder))
    print(f"default: {old}\ntuned: {new}\nRMSE cut by {1 - new['rmse'] / old['rmse']:.1%}")


if __name__ == "__main__":
    main()
