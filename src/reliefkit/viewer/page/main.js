// Joins the page's controls to the stage.

import { pixelSize, scene } from "data";
import { $, bind, element, roundDown } from "dom";
import { layers, showLayer } from "layers";
import { look } from "material";
import { drawObjects } from "objects";
import { showProbe } from "probe";
import { Profile } from "profile";
import { Stage } from "stage";

let problem = "";
const failed = (error) => (problem = `Some tiles could not be read. Is reliefkit still running? ${error.message}`);
const stage = new Stage($("view"), drawn, failed);
const profile = new Profile(stage.base);
const objects = scene.objects.map((layer) => ({ layer, mesh: drawObjects(layer, stage.base) }));
const shownObjects = () => objects.filter(({ mesh }) => mesh.visible);
const pick = (event) => stage.pick(event, shownObjects().map(({ mesh }) => mesh).filter((mesh) => mesh.isMesh));
stage.ground.add(profile, ...objects.map(({ mesh }) => mesh));

function drawn(loading) {
  const perPixel = stage.cameras.metresPerPixel(innerHeight);
  const length = roundDown(130 * perPixel);
  $("scale").style.width = `${length / perPixel}px`;
  $("scale").textContent = length >= 1000 ? `${length / 1000} km` : `${length} m`;
  $("north").style.rotate = `${stage.cameras.north}rad`;
  const thinned = scene.finest ? `Thinned to ${Number((pixelSize * 2 ** scene.finest).toPrecision(3))} m pixels.` : "";
  $("status").textContent = problem || (loading ? "Loading…" : `${scene.crs?.name ?? "Local metres"}. ${thinned}`);
  document.body.dataset.state = loading ? "loading" : "ready";
}

function control(id, apply) {
  bind(id, (input) => {
    apply(input);
    document.body.dataset.state = "loading";
    stage.redraw();
  });
}

$("layer").append(...layers.map(({ name }) => new Option(name, name, false, name === scene.first)));
control("layer", ({ selectedIndex }) => {
  showLayer(layers[selectedIndex]);
  for (const terrain of stage.terrains) terrain.drape = layers[selectedIndex].id ?? null;
});

const interval = roundDown((scene.heights[1] - scene.heights[0]) / 12);
$("contours-label").textContent = `Contours every ${interval} m`;
control("contours", ({ checked }) => (look.contour.value = checked ? interval : 0));

objects.forEach(({ layer, mesh }, index) => {
  const count = layer.items.length < layer.count ? `largest ${layer.items.length} of ${layer.count}` : layer.count;
  const box = element("input", { type: "checkbox", id: `objects-${index}`, checked: true });
  $("objects").append(element("label", { className: "check" }, box, `${layer.name} (${count})`));
  control(box.id, ({ checked }) => (mesh.visible = checked));
});

control("camera", ({ value }) => {
  stage.cameras.set(value);
  $("hint").textContent = stage.cameras.hint;
});

control("exaggeration", ({ value }) => {
  stage.exaggerate(2 ** value);
  $("exaggeration-label").textContent = `Heights ×${Number((2 ** value).toPrecision(2))}`;
});

for (const id of ["azimuth", "elevation"]) control(id, () => stage.light($("azimuth").value, $("elevation").value));

Object.assign($("water"), { min: Math.max(scene.extremes[0], 2 * scene.heights[0] - scene.heights[1]), max: scene.heights[1] });
$("water").value = $("water").min;
control("water", ({ valueAsNumber, min }) => {
  stage.water.visible = valueAsNumber > Number(min) + 1e-6;
  stage.water.position.z = valueAsNumber - stage.base;
  $("water-label").textContent = stage.water.visible ? `Water ${valueAsNumber.toFixed(1)} m` : "Water";
});

$("compare").append(...scene.surfaces.slice(1).map(({ name }) => new Option(name)));
$("compare-row").hidden = scene.surfaces.length < 2;
control("compare", ({ selectedIndex, value }) => {
  stage.compared = selectedIndex ? stage.terrains[selectedIndex] : null;
  $("divider").hidden = $("swipe-row").hidden = !selectedIndex;
  $("left").textContent = value;
  $("right").textContent = scene.surfaces[0].name;
});
control("swipe", ({ valueAsNumber }) => {
  stage.swipe = valueAsNumber;
  $("divider").style.left = `${100 * valueAsNumber}%`;
});

$("measure").addEventListener("click", () => {
  const on = $("measure").ariaPressed !== "true";
  $("measure").ariaPressed = on;
  $("view").style.cursor = on ? "crosshair" : "";
  profile.reset();
  stage.redraw();
});

$("screenshot").addEventListener("click", () => {
  stage.draw(); // the canvas keeps a picture only until the frame ends
  $("view").toBlob((blob) => element("a", { href: URL.createObjectURL(blob), download: "reliefkit.png" }).click());
});

let pressed = null;
let hovering = null;
$("view").addEventListener("pointerdown", (event) => (pressed = event));
$("view").addEventListener("click", async (event) => {
  const dragged = Math.hypot(event.clientX - pressed.clientX, event.clientY - pressed.clientY) > 4;
  const hit = $("measure").ariaPressed === "true" && !dragged && stage.pick(event);
  if (!hit) return;
  const compared = $("compare").selectedIndex;
  await profile.mark(hit.pixel, scene.surfaces.filter((_, index) => !index || index === compared)).catch(failed);
  stage.redraw();
});
$("view").addEventListener("dblclick", (event) => {
  const hit = pick(event);
  if (hit) stage.cameras.centreOn(hit.point);
});
$("view").addEventListener("pointermove", (event) => {
  clearTimeout(hovering);
  if (event.buttons) return;
  hovering = setTimeout(() => showProbe(pick(event)?.pixel, shownObjects().map(({ layer }) => layer)).catch(failed), 30);
});
