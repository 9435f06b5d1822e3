"""Finding a scene's bands, however it was downloaded or saved."""

from __future__ import annotations

import os
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

import numpy as np

from reliefkit.errors import InputError
from reliefkit.files import file_states
from reliefkit.jobs.landslides import metadata
from reliefkit.jobs.landslides.features import BANDS, PIXEL_SIZE
from reliefkit.raster.bands import Bands, alpha_band, colour_bands
from reliefkit.raster.grid import Grid
from reliefkit.raster.mosaic import Bounds, within
from reliefkit.raster.reading import Raster, RasterLike
from reliefkit.raster.remote import is_url

CIRRUS, SCL = "B10", "SCL"
_WANTED = (*BANDS, CIRRUS, SCL)
_COMMON_NAMES = {"red": "B04", "green": "B03", "blue": "B02", "nir": "B08", "cirrus": CIRRUS, "scl": SCL}
_COMMON_NAMES |= {"swir16": "B11", "swir1": "B11", "swir22": "B12", "swir2": "B12"}
_RASTERS = {".jp2", ".tif", ".tiff", ".vrt"}
MOST_FILES = 100_000

_BENCHMARK_BANDS = tuple(f"B{number:02}" for number in range(1, 13))
# What Landslide4Sense divided its bands, its slope and its DEM by.
_BENCHMARK_MEANS = (1111.81, 824.63, 663.42, 445.17, 645.86, 1547.74, 1960.44, 1941.32, 674.08, 9.05, 1113.98,
                    519.90, 20.29, 772.83)  # fmt: skip


class Band(NamedTuple):
    raster: Raster
    number: int


@dataclass(frozen=True)
class Product:
    """A scene's bands by their Sentinel-2 names. `with` frees their files."""

    name: str
    kind: str
    bands: dict[str, Band]
    path: Path | None = None
    offset: float | None = None
    """What the metadata says was added to reflectance times 10,000."""
    alpha: Band | None = None
    dem: Raster | None = None

    @property
    def red(self) -> Raster:
        return self.bands[BANDS[0]].raster

    @property
    def is_georeferenced(self) -> bool:
        return self.red.grid.is_georeferenced

    @property
    def files(self) -> list[Path]:
        return [file for band in self.bands.values() for file in band.raster.files]

    @property
    def stamp(self) -> object:
        """Something that changes when the scene does."""
        rasters = dict.fromkeys(band.raster for band in self.bands.values())
        return [raster.stamp for raster in rasters], file_states(filter(None, [self.path])), self.offset

    def within(self, bounds: Bounds | None) -> Product:
        cut = {raster: within(raster, bounds) for raster, _ in self.bands.values()}
        bands = {name: Band(cut[raster], number) for name, (raster, number) in self.bands.items()}
        return replace(self, bands=bands, alpha=self.alpha and Band(cut[self.alpha.raster], self.alpha.number))

    def __enter__(self) -> Product:
        return self

    def __exit__(self, *_: object) -> None:
        for band in self.bands.values():
            band.raster.close()


def is_product(source: RasterLike) -> bool:
    """Whether `source` is one of the forms that hold a Sentinel-2 scene and are not a single raster."""
    is_path = isinstance(source, str | os.PathLike) and not is_url(source)
    return is_path and (Path(source).is_dir() or Path(source).suffix.lower() in (".zip", ".json", ".xml", ".h5"))  # type: ignore[arg-type]


def open_product(source: RasterLike, bands: Bands | None = None) -> Product:
    if not is_product(source):
        return _stack(Raster.open(source), bands)
    path = Path(source).absolute()  # type: ignore[arg-type]
    if not path.exists():
        raise InputError(f"{source} does not exist. Check the path.")
    if bands is not None:
        raise InputError(f"{path.name} names its own bands. Leave out --bands.")
    readers = {".zip": _zip, ".json": _stac, ".xml": lambda file: _folder(file.parent), ".h5": _benchmark}
    product = _folder(path) if path.is_dir() else readers[path.suffix.lower()](path)
    if missing := [band for band in BANDS[:3] if band not in product.bands]:
        raise InputError(f"{path.name} holds no image of {', '.join(missing)}. Download at least B02, B03 and B04.")
    return replace(product, path=path)


def band_named(label: str) -> str | None:
    """From a band's or a file's name: `B4`, `T33TWM_20230815_B04_10m`, `red`."""
    label = label.lower()
    if numbers := re.findall(r"(?<![a-z0-9])b(\d\d?|8a)(?![a-z0-9])", label):
        return f"B{numbers[-1].upper():0>2}"
    words = set(re.findall("[a-z0-9]+", label))
    if {"near", "infrared"} <= words:
        return "B08"
    return None if words & {"edge", "infra"} else next((b for word, b in _COMMON_NAMES.items() if word in words), None)


def _folder(folder: Path) -> Product:
    items = [path for path in folder.glob("*.json") if metadata.is_stac_item(path)]
    if len(items) == 1:
        return _stac(items[0])
    names = [path.relative_to(folder).as_posix() for path in islice(folder.rglob("*"), MOST_FILES + 1)]
    return _files(folder.name, names, lambda name: Raster.open(folder / name), lambda name: (folder / name).open("rb"))


def _zip(path: Path) -> Product:
    try:
        with zipfile.ZipFile(path) as archive:
            metadata.check_expansion(path.name, archive)
            # The braces let GDAL open an archive whatever it is called.
            opened = lambda name: Raster(f"/vsizip/{{{path}}}/{name}", PurePosixPath(name).name)  # noqa: E731
            return _files(path.name, archive.namelist(), opened, archive.open)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path.name} is not a whole zip file ({error}). Download it again.") from error


def _files(
    name: str, names: list[str], open_raster: Callable[[str], Raster], open_bytes: Callable[[str], IO[bytes]]
) -> Product:
    if len(names) > MOST_FILES:
        raise InputError(f"{name} holds over {MOST_FILES:,} files. Pass the folder of one scene.")
    paths = [PurePosixPath(text) for text in names]
    # Quality masks are named after bands too, and macOS leaves a hidden twin of every file.
    paths = [path for path in paths if "QI_DATA" not in path.parts and not path.name.startswith((".", "MSK_"))]
    images = [(band_named(path.stem), path) for path in paths if path.suffix.lower() in _RASTERS]
    bands = _finest(name, ((band, open_raster(str(path))) for band, path in images if band and band in _WANTED))
    for path in paths:
        if re.fullmatch(r"MTD_MSIL(1C|2A)\.xml", path.name):
            with open_bytes(str(path)) as file:
                return Product(name, f"SAFE, {path.stem[-3:]}", bands, offset=metadata.safe_offset(name, file))
    return Product(name, "a file for each band", bands)


def _finest(name: str, rasters: Iterable[tuple[str, Raster]]) -> dict[str, Band]:
    """L2A holds some bands at three pixel sizes."""
    versions: dict[str, list[Raster]] = defaultdict(list)
    for band, raster in rasters:
        if any(raster.grid.shape == other.grid.shape for other in versions[band]):
            raise InputError(f"{name} holds {band} twice, so more than one scene. Pass each scene's own folder.")
        versions[band].append(raster)
    return {band: Band(max(found, key=lambda raster: raster.grid.shape), 1) for band, found in versions.items()}


def _stac(path: Path) -> Product:
    item = metadata.read_stac_item(path)
    bands: dict[str, Band] = {}
    offset = None
    for key, asset in item.assets.items():
        band, file = band_named(key), asset.local_file(path.parent)
        if band and band in _WANTED and band not in bands and file:
            bands[band] = Band(Raster.open(file), 1)
            offset = item.offset(asset) if band == BANDS[0] else offset
    return Product(path.name, "STAC item", bands, offset=offset)


def _benchmark(path: Path) -> Product:
    """GDAL reads the (rows, cols, 14) array as it stands, with a band for each row."""
    with Raster.open(path) as raster:
        if raster.grid.shape[1] != len(_BENCHMARK_MEANS):
            raise InputError(f"{path.name} is not a Landslide4Sense image, which has 14 bands. Pass an image_*.h5.")
        layers = raster.read().transpose(2, 0, 1) * np.array(_BENCHMARK_MEANS, np.float32)[:, None, None]
    transform = Grid.north_up(layers.shape[1:], PIXEL_SIZE).transform
    stack = _stack(Raster.from_array(layers[:12], transform, names=_BENCHMARK_BANDS, name=path.name), None)
    return replace(stack, kind="Landslide4Sense", offset=0, dem=Raster.from_array(layers[-1], transform, name="DEM"))


def _stack(raster: Raster, asked: Bands | None) -> Product:
    named = {band: number for number, label in enumerate(raster.names, 1) if (band := band_named(label))}
    alpha = None if len(named) == len(raster.names) else alpha_band(raster)
    if asked is not None:
        numbers = _parse(raster, asked, named)
    elif set(BANDS[:3]) <= set(named):
        numbers = named
    elif 11 <= len(raster.names) <= 13 and not named:
        numbers = _in_usual_order(raster)
    elif len(raster.names) - bool(alpha) in (3, 4) and not named:
        numbers = dict(zip(BANDS, colour_bands(raster, None, alpha), strict=False))
        numbers |= {BANDS[3]: 4} if len(raster.names) - bool(alpha) == 4 else {}
    else:
        raise InputError(
            f"{raster.name} has no bands that are plainly red, green and blue. Pass a colour image or, if it is "
            "one, --bands with the numbers of red, green, blue and then any of NIR, B11 and B12, e.g. --bands 3,2,1,7."
        )
    bands = {band: Band(raster, number) for band, number in numbers.items() if band in _WANTED}
    return Product(raster.name, "one file", bands, raster.path, alpha=Band(raster, alpha) if alpha else None)


def _in_usual_order(raster: Raster) -> dict[str, int]:
    """Whichever of B8A and B10 a stack lacks, it starts with B01 to B08. Sorted by name, it ends with B8A."""
    count = len(raster.names)
    pixels = raster.read(bands=[count, 8, count - 1], shape=raster.shape_within(256)).reshape(3, -1)
    pixels = pixels[:, (pixels > 0).all(axis=0)]
    last, nir, before = pixels if pixels.size else np.zeros((3, 1))
    count -= bool(np.median(abs(last - nir)) < 0.3 * np.median(abs(last - before)))
    return dict(zip(BANDS, (4, 3, 2, 8, count - 1, count), strict=True))


def _parse(raster: Raster, asked: Bands, named: dict[str, int]) -> dict[str, int]:
    """Numbers or names of red, green, blue and so on; or, where the file has no names, a name for every band."""
    words = [str(word).strip() for word in (asked.split(",") if isinstance(asked, str) else asked)]
    count = len(raster.names)
    if not named and len(words) == count and all(map(band_named, words)):
        numbers = {str(band_named(word)): number for number, word in enumerate(words, 1)}
    else:
        picks = [int(word) if word.isdecimal() else named.get(band_named(word) or "", 0) for word in words]
        numbers = dict(zip(BANDS, picks, strict=False)) if len(picks) <= len(BANDS) else {}
        if all(band_named(word) for word in words):
            numbers = {str(band_named(word)): pick for word, pick in zip(words, picks, strict=True)}
    if not set(BANDS[:3]) <= set(numbers) or not all(1 <= number <= count for number in numbers.values()):
        raise InputError(
            f"--bands {','.join(words)} does not fit {raster.name}, which has {count} bands. Give the numbers of red, "
            "green, blue and then any of NIR, B11 and B12; or name every band in order, e.g. --bands B02,B03,B04,B08."
        )
    return numbers
