"""Rasters on a web server, which GDAL reads by range."""

from __future__ import annotations

import re
import uuid
from pathlib import PurePosixPath
from urllib.parse import quote, unquote, urlsplit


def is_url(source: object) -> bool:
    return isinstance(source, str) and bool(re.match(r"https?://", source, re.IGNORECASE))


def name_of(url: str) -> str:
    """Without the query, which may hold a secret."""
    return PurePosixPath(unquote(urlsplit(url).path)).name or "download"


def for_gdal(url: str) -> str:
    # Looking for sidecar files would cost a request each.
    return f"/vsicurl?empty_dir=yes&max_retry=4&retry_delay=1&url={quote(_encoded(url), safe='')}"


def version_of(url: str) -> str:
    """What changes when the file does. Where the server does not say, it is never the same twice."""
    from urllib.request import Request, urlopen

    try:
        with urlopen(Request(_encoded(url), headers={"Range": "bytes=0-0"}), timeout=30) as answer:
            marks = [answer.headers.get(name) for name in ("ETag", "Last-Modified", "Content-Range")]
    except OSError:
        marks = []
    return f"{urlsplit(url)[:3]} {marks}" if any(marks[:2]) else uuid.uuid4().hex


def _encoded(url: str) -> str:
    return quote(url, safe="%/:?&=+,;@~[]!$'()*")
