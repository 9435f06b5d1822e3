// The distance between two points, and the heights along the way.

import { BufferGeometry, Line, LineBasicMaterial, Vector3 } from "three";
import { metres, scene, valueAt } from "data";
import { $ } from "dom";

const SAMPLES = 500;
const COLOURS = ["#d55e00", "#0072b2"];

function chart(length, profiles, names) {
  const context = $("chart").getContext("2d");
  const { width, height } = $("chart");
  const known = profiles.flat().filter(Number.isFinite);
  const [low, high] = [Math.min(...known), Math.max(...known) + 1e-3];
  const [left, top, bottom] = [130, 36, height - 30];
  context.reset();
  Object.assign(context, { font: "22px system-ui, sans-serif", lineWidth: 3, textAlign: "right" });
  context.fillText(`${high.toFixed(1)} m`, left - 12, top + 8);
  context.fillText(`${low.toFixed(1)} m`, left - 12, bottom);
  context.fillText(`${length.toFixed(1)} m`, width, height - 4);
  profiles.forEach((heights, number) => {
    context.strokeStyle = context.fillStyle = COLOURS[number];
    context.fillText(names[number], width - 300 * number, 22);
    context.beginPath();
    heights.forEach((value, index) => {
      const point = [left + ((width - left) * index) / SAMPLES, bottom - ((bottom - top) * (value - low)) / (high - low)];
      context[Number.isFinite(heights[index - 1]) ? "lineTo" : "moveTo"](...point);
    });
    context.stroke();
  });
}

export class Profile extends Line {
  start = null;

  constructor(base) {
    super(new BufferGeometry(), new LineBasicMaterial({ color: 0xffd84d, depthTest: false, transparent: true }));
    Object.assign(this, { base, frustumCulled: false, visible: false });
  }

  reset() {
    this.start = null;
    this.visible = false;
    $("profile").hidden = true;
  }

  /** Every second point ends a profile. */
  async mark(end, surfaces) {
    const { start } = this;
    this.start = start ? null : end;
    $("profile").hidden = false;
    $("chart").hidden = !start;
    if (!start) {
      $("lengths").textContent = "Click the other end.";
      return;
    }
    const points = Array.from({ length: SAMPLES + 1 }, (_, index) => start.clone().lerp(end, index / SAMPLES));
    const pixels = Math.hypot(end.x - start.x, end.y - start.y);
    const level = Math.min(Math.max(Math.floor(Math.log2(pixels / SAMPLES / 2)), scene.finest), scene.coarsest);
    const along = ({ id }) => Promise.all(points.map(({ x, y }) => valueAt(id, x, y, level)));
    const profiles = await Promise.all(surfaces.map(along));
    const length = Math.hypot(...metres(end.x - start.x, end.y - start.y));
    const [from, to] = await Promise.all([start, end].map(({ x, y }) => valueAt(surfaces[0].id, x, y)));
    const rise = Number.isNaN(to - from) ? "" : `, rise ${(to - from).toFixed(2)} m`;
    $("lengths").textContent = `Distance ${length.toFixed(1)} m${rise}`;
    chart(length, profiles, surfaces.map(({ name }) => name));
    const path = points.map(({ x, y }, index) => new Vector3(x, y, profiles[0][index] - this.base));
    this.geometry.dispose();
    this.geometry = new BufferGeometry().setFromPoints(path.filter(({ z }) => Number.isFinite(z)));
    this.visible = true;
  }
}
