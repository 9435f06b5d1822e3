"""The page, driven in headless Chromium."""

import re
import shutil

import cv2
import numpy as np
import pytest
import shapely
from affine import Affine
from playwright.sync_api import expect, sync_playwright

import reliefkit

WIDTH, HEIGHT = 640, 420
HOSTILE = "<img src=x onerror=alert(1)>"
ROWS, COLS = np.indices((140, 150), np.float32)
GROUND = 100 + 0.1 * COLS + 0.03 * ROWS
DSM = np.where((abs(ROWS - 70) < 20) & (abs(COLS - 85) < 20), np.float32(125), GROUND)
METRE = Affine(1, 0, 500_000, 0, -1, 5_000_000)
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--enable-unsafe-swiftshader", "--use-angle=swiftshader"]
        )


@pytest.fixture
def visit(browser):
    """Opens a page, which must then log no error and ask nothing of anywhere else."""
    page, faults = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT}), []
    page.set_default_timeout(60_000)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)

    def go(url):
        page.on(
            "request", lambda request: request.url.startswith((url, "data:", "blob:")) or faults.append(request.url)
        )
        page.goto(url)
        picture(page)
        return page

    yield go
    page.close()
    assert not faults


def picture(page):
    """Of the scene, right of the panel."""
    page.wait_for_selector("body[data-state=ready]", state="attached")
    shot = page.screenshot(clip={"x": 250, "y": 0, "width": WIDTH - 250, "height": HEIGHT - 70})
    return cv2.imdecode(np.frombuffer(shot, np.uint8), cv2.IMREAD_COLOR).astype(float)


def probe(page, x, y):
    earlier = page.text_content("#probe")
    page.mouse.move(x, y)
    expect(page.locator("#probe")).not_to_have_text(earlier)
    expect(page.locator("#probe div").first).to_be_visible()
    return dict(
        page.eval_on_selector_all("#probe div", "rows => rows.map(row => [...row.children].map(c => c.textContent))")
    )


def test_a_served_result_draws_switches_probes_and_measures(visit, write, tmp_path):
    result = reliefkit.terrain(write(DSM, transform=METRE), tmp_path / "out")
    photo = write(
        np.random.default_rng(0).integers(1, 255, (3, 14, 15), "uint8"), "photo.tif", transform=METRE @ Affine.scale(10)
    )
    with result.view(image=photo, browser=False) as viewer:
        page = visit(viewer.url)
        pictures = [picture(page)]
        assert pictures[0].std() > 20
        for control, value in (
            ("#layer", "Height"),
            ("#layer", "Slope"),
            ("#layer", "Above ground"),
            ("#compare", "Ground"),
        ):
            page.select_option(control, value)
            pictures.append(picture(page))
            assert abs(pictures[-1] - pictures[-2]).mean() > 1, value
        expect(page.locator("#legend")).to_contain_text("20 m")
        page.select_option("#compare", "")
        page.locator("#water").fill("112")
        assert abs(picture(page) - pictures[-2]).mean() > 1

        page.select_option("#camera", "Top-down")
        picture(page)
        page.click("#measure")
        ends = []
        for at in ((275, 110), (365, 190)):
            read = probe(page, *at)
            x, y = float(read["x"]), float(read["y"])
            assert float(read["Surface"].removesuffix(" m")) == pytest.approx(
                DSM[int(5_000_000 - y), int(x - 500_000)], abs=0.015
            )
            page.mouse.click(*at)
            ends.append((x, y))
        expect(page.locator("#lengths")).to_contain_text("Distance")
        length = float(re.search(r"Distance ([\d.]+) m", page.inner_text("#lengths"))[1])
        assert length == pytest.approx(np.hypot(*np.subtract(*ends)), abs=0.1)
        # The scale bar agrees too.
        metres = float(page.inner_text("#scale").removesuffix(" m"))
        assert length == pytest.approx(np.hypot(90, 80) * metres / page.evaluate("scale.clientWidth"), rel=0.03)
        with page.expect_download() as download:
            page.click("#screenshot")
        assert cv2.imread(download.value.path()).std() > 10


def test_one_file_shows_objects_and_keeps_their_text_as_text(visit, write, polygons, tmp_path):
    footprints = polygons([shapely.box(500_020, 4_999_870, 500_140, 4_999_990)], label=[f"</script>{HOSTILE}"])
    result = reliefkit.objects(write(DSM - GROUND + 3, transform=METRE), tmp_path / HOSTILE, footprints=footprints)
    page = visit(result.view(tmp_path / "scene.html").path.as_uri())
    assert page.inner_text("summary") == f"{HOSTILE}: objects"
    assert probe(page, 340, 200)["label"] == f"</script>{HOSTILE}"
    page.mouse.move(100, 5)
    shown = picture(page)
    page.uncheck("#objects-0")
    assert abs(picture(page) - shown).mean() > 5


def test_degrees_have_true_proportions_and_nodata_is_a_hole(visit, write):
    heights = np.full((60, 120), 500, "float32")
    heights[20:40, 40:80] = np.nan
    dem = write(heights, transform=Affine(3e-4, 0, 15, 0, -3e-4, 60.009), crs="EPSG:4326")
    with reliefkit.view(dem, browser=False) as viewer:
        page = visit(viewer.url)
        page.select_option("#camera", "Top-down")
        shot = picture(page)
    _, _, boxes, _ = cv2.connectedComponentsWithStats((shot == shot[0, -1]).all(axis=2).astype("uint8"))
    (hole,) = [
        box for box in boxes[1:] if box[0] > 0 and box[1] > 0 and box[4] > 500 and box[4] > 0.95 * box[2] * box[3]
    ]
    assert hole[2] / hole[3] == pytest.approx(1, abs=0.04)


def test_flying_exaggeration_contours_and_the_sun_change_the_picture(visit, write):
    with reliefkit.view(write(DSM[:100, :100], transform=METRE), browser=False) as viewer:
        page = visit(viewer.url)

        def fly():
            page.select_option("#camera", "Fly")
            page.keyboard.press("KeyW", delay=600)

        for name, act in {
            "contours": lambda: page.check("#contours"),
            "sun": lambda: page.locator("#elevation").fill("10"),
            "exaggeration": lambda: page.locator("#exaggeration").fill("1.5"),
            "fly": fly,
        }.items():
            earlier = picture(page)
            act()
            assert abs(picture(page) - earlier).mean() > 0.2, name
