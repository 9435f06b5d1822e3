// The ways to colour the surface, and their legends.

import { scene } from "data";
import { $, element } from "dom";
import { Mode, look, setRamp } from "material";

export const layers = [
  ...(scene.photo ? [{ name: "Photo", mode: Mode.PHOTO, id: "photo" }] : []),
  { name: "Height", mode: Mode.HEIGHT, ramp: scene.ramps.height, span: scene.heights, unit: "m" },
  { name: "Hillshade", mode: Mode.HILLSHADE },
  { name: "Slope", mode: Mode.SLOPE, ramp: scene.ramps.slope, span: [0, 60], unit: "°" },
  ...scene.drapes.map((drape) => ({ ...drape, mode: drape.classes ? Mode.CLASSES : Mode.VALUES })),
];

function legend({ ramp, span, unit, classes }) {
  if (classes) {
    return Object.entries(classes).map(([number, name]) =>
      element("div", {}, element("i", { style: `background: rgb(${ramp[number]})` }), name),
    );
  }
  if (!ramp) return [];
  const bar = element("canvas", { width: 256, height: 1 });
  bar.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(look.ramp.value.image.data), 256), 0, 0);
  const ticks = [span[0], (span[0] + span[1]) / 2, `${span[1]} ${unit}`];
  return [bar, element("div", { className: "ticks" }, ...ticks.map((tick) => element("span", {}, tick)))];
}

export function showLayer(layer) {
  look.mode.value = layer.mode;
  if (layer.ramp) setRamp(layer.ramp, layer.span);
  $("legend").replaceChildren(...legend(layer));
}
