"""What SAFE products and STAC items say about the offset that processing baseline 04.00 added to every value."""

from __future__ import annotations

import zipfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Literal
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

from pydantic import BaseModel, Field, ValidationError

from reliefkit.errors import InputError, first_problem

OFFSET, FULL_SCALE = 1000.0, 10_000.0
LARGEST_TEXT = 16 * 2**20  # bytes
LARGEST_ZIP = 20 * 2**30  # bytes, unpacked. A product is about 1 GB.


class _Scaling(BaseModel):
    offset: float | None = None


class Asset(BaseModel):
    href: str
    bands: list[_Scaling] = Field([], alias="raster:bands")
    offset: float | None = Field(None, alias="raster:offset")

    def local_file(self, folder: Path) -> Path | None:
        """Where the item says, or beside it: a download often keeps the item's web addresses."""
        address = Path(unquote(urlsplit(self.href).path))
        return next(filter(Path.is_file, (folder / self.href, folder / address, folder / address.name)), None)


class Item(BaseModel):
    type: Literal["Feature"]
    assets: dict[str, Asset]
    properties: dict[str, Any] = {}

    def offset(self, asset: Asset) -> float | None:
        # Earth Search declares the offset even where it has taken it off.
        if self.properties.get("earthsearch:boa_offset_applied") is True:
            return 0.0
        declared = asset.bands[0].offset if asset.bands else asset.offset
        if declared is not None:
            return -declared * FULL_SCALE
        baseline = self.properties.get("s2:processing_baseline")
        return OFFSET * (baseline.zfill(5) >= "04.00") if isinstance(baseline, str) else None


def read_stac_item(path: Path) -> Item:
    with path.open("rb") as file:
        text = _limited(path.name, file)
    try:
        return Item.model_validate_json(text.decode("utf-8-sig", "replace"))
    except ValidationError as error:
        raise InputError(f"{path.name} is not a STAC item ({first_problem(error)}). Pass one scene's.") from error


def is_stac_item(path: Path) -> bool:
    with suppress(InputError):
        return bool(read_stac_item(path))
    return False


def safe_offset(name: str, file: IO[bytes]) -> float:
    """From `MTD_MSIL1C.xml` or `MTD_MSIL2A.xml`. A product from before the offset lists none."""
    try:
        root = ElementTree.fromstring(_limited(name, file))
        offsets = [float(node.text or "") for tag in ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET") for node in root.iter(tag)]
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"The metadata of {name} is damaged ({error}). Download it again.") from error
    return -offsets[0] if offsets else 0.0


def check_expansion(name: str, archive: zipfile.ZipFile) -> None:
    if sum(member.file_size for member in archive.infolist()) > LARGEST_ZIP:
        raise InputError(f"{name} unpacks to over the limit of 20 GB. Pass the zip of one Sentinel-2 product.")


def _limited(name: str, file: IO[bytes]) -> bytes:
    if len(text := file.read(LARGEST_TEXT + 1)) > LARGEST_TEXT:
        raise InputError(f"The metadata of {name} is over the limit of 16 MB. Pass one Sentinel-2 product.")
    return text
