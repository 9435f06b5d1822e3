import numpy as np
import pyproj
import pytest
import shapely

import reliefkit
from reliefkit.raster.vectors import read_features

ROWS, COLS = np.indices((100, 120), np.float32) + 0.5
PLANE = 100 + 0.1 * COLS - 0.05 * ROWS
POINTS = [(500_010.25, 4_999_990.5), (500_040.0, 4_999_970.75), (500_025.5, 4_999_960.0)]


def height_at(x, y):
    return 100 + 0.2 * (x - 500_000) - 0.1 * (5_000_000 - y)


@pytest.fixture
def figures(tmp_path):
    return lambda *inputs, **options: reliefkit.evaluate(*inputs, tmp_path / "out", overwrite=True, **options).report[
        "figures"
    ]


def test_closed_form_errors_overall_and_by_class(write, figures):
    left = COLS < 30
    found = figures(
        write(PLANE + np.where(left, 3, -1).astype("float32"), "result.tif"),
        write(PLANE, "truth.tif"),
        classes=write(np.where(left, 3, 1).astype("uint8"), "classes.tif"),
    )
    expected = {"count": 12_000, "bias": 0, "mae": 1.5, "rmse": 3**0.5, "nmad": 0, "p95": 3}
    assert {name: found["overall"][name] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert (found["by_class"]["building"]["bias"], found["by_class"]["ground"]["bias"]) == pytest.approx(
        (3, -1), abs=1e-4
    )
    assert list(found["by_slope"]) == ["5 to 15°"]


def test_a_baseline_is_told_apart_only_when_it_differs(write, figures):
    random, truth = np.random.default_rng(0), write(PLANE, "truth.tif")
    ours, same, worse = (write(PLANE + random.normal(0, s, PLANE.shape), f"{n}.tif") for n, s in enumerate((1, 1, 1.2)))
    tie, win = (figures(ours, truth, baseline=other)["against_baseline"]["rmse"] for other in (same, worse))
    assert tie["low"] < 0 < tie["high"]
    assert win["low"] < -0.2 < win["high"] < 0


def test_sigma_is_checked_where_a_result_has_one(write, figures, tmp_path):
    write(PLANE + np.random.default_rng(0).normal(0, 2, PLANE.shape), "result/dsm.tif")
    write(np.full_like(PLANE, 2), "result/sigma.tif")
    (tmp_path / "result/report.json").write_text("{}")
    assert figures(tmp_path / "result", write(PLANE))["sigma"]["all"]["coverage_of_90"] == pytest.approx(0.9, abs=0.01)


def table(header, separator=",", decimal=".", points=POINTS, scale=1):
    rows = [
        f"p{n}{separator}"
        + separator.join(repr(v).replace(".", decimal) for v in (*place, (height_at(*at) - 0.5) * scale))
        for n, (place, at) in enumerate(zip(points, POINTS, strict=True))
    ]
    return "\r\n".join([header, *rows, separator * 3, ""])


LON_LAT = [pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform(*point) for point in POINTS]


@pytest.mark.parametrize(
    "text",
    [
        table("id,x,y,z"),
        "\ufeff" + table("Name;Easting (m);Northing (m);Elevation (m)", ";", ","),
        "sep=;\n" + table("ID;E;N;H", ";"),
        "Survey of 3 May\n\n" + table("id\tX\tY\tZ", "\t"),
        table("id,Longitude,Latitude,Height [ft]", points=LON_LAT, scale=1 / 0.3048),
        table("id,x,y,z", points=LON_LAT),
        table("id,x,y,z").replace("500010.25", '"500,010.25"'),
    ],
)
def test_check_points_as_spreadsheets_save_them(write, figures, tmp_path, text):
    (tmp_path / "points.csv").write_bytes(text.encode())
    overall = figures(write(PLANE), tmp_path / "points.csv")["overall"]
    assert (overall["count"], overall["bias"], overall["rmse"]) == pytest.approx((3, 0.5, 0.5), abs=1e-3)
    assert read_features(tmp_path / "out/errors.gpkg").attributes["name"].tolist() == ["p0", "p1", "p2"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"500010,4999990,100\n", "names x, y and z"),
        (b"x,y,z\n500010,4999990,n/a\n", "line 2"),
        (b"x,y,z\n500010,25,4999990,5,101,3\n", "6 cells"),
        (b'x,y,z\n500010,4999990,"1,234"\n', "decimals or thousands"),
        (b"x,y,z\n4999990,500010,100\n", "swapped"),
        (b"x,y,z,height\n500010,4999990,100,3\n", "both z and height"),
        ("x,y,z\n500010,4999990,100\n".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_a_table_that_cannot_be_trusted_names_its_fault(write, figures, tmp_path, content, cause):
    (tmp_path / "points.csv").write_bytes(content)
    with pytest.raises(reliefkit.InputError, match=cause):
        figures(write(PLANE), tmp_path / "points.csv")


def test_check_points_in_a_vector_file(write, figures, polygons):
    points = polygons(
        shapely.points(POINTS), crs="EPSG:4326", kind="Point", elevation=[height_at(*p) + 2 for p in POINTS]
    )
    assert figures(write(PLANE), points)["overall"]["bias"] == pytest.approx(-2, abs=1e-3)


def test_a_mask_against_a_raster_or_polygons(write, figures, polygons):
    found = write((COLS < 60).astype("uint8"), "mask.tif")
    drawn = write(255 * ((COLS > 40) & (COLS < 80)).astype("uint8"), "truth.tif")
    expected = {"count": 12_000, "precision": 1 / 3, "recall": 1 / 2, "f1": 0.4, "iou": 0.25}
    assert figures(found, drawn)["overall"] == pytest.approx(expected)
    assert figures(found, polygons([shapely.box(500_020, 4_999_000, 500_040, 5_001_000)]))["overall"] == pytest.approx(
        expected
    )


def test_classes_leave_out_what_is_unlabelled(write, figures):
    truth = np.select([COLS < 40, COLS < 80], [3, 6], 7).astype("uint8")
    found = figures(write(np.where(COLS < 60, 3, 6).astype("uint8"), "a.tif"), write(truth))
    assert found["overall"] == pytest.approx({"count": 8000, "accuracy": 0.75, "mean_iou": (2 / 3 + 1 / 2) / 2})


def test_heights_on_another_datum_are_never_compared_as_they_stand(write, figures):
    # No open geoid grid links this datum to the ellipsoid, so the test does not depend on which are installed.
    with pytest.raises(reliefkit.InputError, match="cannot be converted"):
        figures(write(PLANE, "a.tif", crs="EPSG:32633+5773"), write(PLANE, "b.tif", crs="EPSG:32633+5736"))


def test_heights_on_another_datum_are_converted(write, figures):
    # The Caspian datum is defined as 28 m below the Baltic.
    baltic, caspian = write(PLANE, "a.tif", crs="EPSG:32639+5705"), write(PLANE + 28, "b.tif", crs="EPSG:32639+5611")
    assert figures(baltic, caspian)["overall"]["rmse"] == pytest.approx(0, abs=1e-3)
