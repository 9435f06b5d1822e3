// The coordinates and values under the pointer. They come from the rasters, not from the triangles.

import { scene, valueAt } from "data";
import { $, element } from "dom";
import { attributesAt } from "objects";

let latest = 0;

function text(value) {
  return typeof value === "number" ? value.toLocaleString("en", { maximumFractionDigits: 2 }) : String(value);
}

/** `pixel` is the scene's column and row as x and y, or nothing. */
export async function showProbe(pixel, objectLayers) {
  const turn = ++latest;
  if (!pixel) {
    $("probe").hidden = true;
    return;
  }
  const { x, y } = pixel;
  const rasters = [...scene.surfaces, ...scene.drapes];
  const values = await Promise.all(rasters.map(({ id }) => valueAt(id, x, y)));
  if (turn !== latest) return;
  const [a, b, c, d, e, f] = scene.transform;
  const digits = scene.crs?.degrees ? 6 : 2;
  const rows = [
    [scene.crs?.degrees ? "Longitude" : "x", (a * x + b * y + c).toFixed(digits)],
    [scene.crs?.degrees ? "Latitude" : "y", (d * x + e * y + f).toFixed(digits)],
    ...rasters.map(({ name, classes, unit = "m" }, index) => {
      const value = values[index];
      return [name, Number.isNaN(value) ? "no data" : classes ? classes[value] ?? value : `${value.toFixed(2)} ${unit}`];
    }),
  ];
  const line = ([name, value]) => element("div", {}, element("span", {}, name), element("span", {}, text(value)));
  const objects = objectLayers.flatMap((layer) => {
    const attributes = attributesAt(layer, x, y).filter(([, value]) => value !== null);
    return attributes.length ? [element("b", {}, layer.name), ...attributes.map(line)] : [];
  });
  $("probe").replaceChildren(...rows.map(line), ...objects);
  $("probe").hidden = false;
}
