// Buildings as blocks, trees as crowns and the rest as outlines, in the scene's pixels.

import {
  BufferAttribute, BufferGeometry, DoubleSide, ExtrudeGeometry, IcosahedronGeometry, InstancedMesh, LineBasicMaterial,
  LineSegments, Matrix4, Mesh, MeshLambertMaterial, Path, Shape, Vector2, mergeGeometries,
} from "three";
import { pixelSize } from "data";

const COLOURS = { buildings: 0xf0c9a0, trees: 0x4f9a55, water: 0x35b5ff, landslides: 0xffe600, changes: 0x111111 };

/** Ours are the last of their names: a user's own column may have taken the plain one. */
function column(layer, item, name) {
  return item.values[layer.columns.findLastIndex((key) => key.replace(/_+$/, "") === name)];
}

function blocks(layer, base, material) {
  const solids = layer.items.filter((item) => column(layer, item, "height_m") > 0).flatMap((item) => {
    const depth = column(layer, item, "height_m");
    const ground = column(layer, item, "ground_m") ?? item.centre[2];
    return item.parts.map((rings) => {
      const [outer, ...holes] = rings.map((ring) => ring.map(([x, y]) => new Vector2(x, y)));
      const shape = Object.assign(new Shape(outer), { holes: holes.map((hole) => new Path(hole)) });
      return new ExtrudeGeometry(shape, { depth, bevelEnabled: false }).translate(0, 0, ground - base);
    });
  });
  return new Mesh(solids.length ? mergeGeometries(solids) : new BufferGeometry(), material);
}

function crowns(layer, base, material) {
  const mesh = new InstancedMesh(new IcosahedronGeometry(1, 1), material, layer.items.length);
  layer.items.forEach((item, index) => {
    const [x, y, ground] = item.centre;
    const [radius, tall] = [column(layer, item, "crown_radius_m") / pixelSize, column(layer, item, "height_m")];
    mesh.setMatrixAt(index, new Matrix4().makeScale(radius, radius, 0.45 * tall).setPosition(x, y, ground + 0.55 * tall - base));
  });
  return mesh;
}

function outlines(layer, base, color) {
  const rings = layer.items.flatMap((item) => item.parts.flat());
  const points = rings.flatMap((ring) => ring.slice(1).flatMap((end, index) => [ring[index], end]));
  const positions = new Float32Array(points.flatMap(([x, y, z]) => [x, y, z - base + 0.6 * pixelSize]));
  const geometry = new BufferGeometry().setAttribute("position", new BufferAttribute(positions, 3));
  return new LineSegments(geometry, new LineBasicMaterial({ color }));
}

export function drawObjects(layer, base) {
  const color = COLOURS[layer.name] ?? 0xff40ff;
  const solid = { buildings: blocks, trees: crowns }[layer.name];
  if (!solid) return outlines(layer, base, color);
  return solid(layer, base, new MeshLambertMaterial({ color, side: DoubleSide, flatShading: true }));
}

function encloses(rings, x, y) {
  let inside = false;
  for (const ring of rings) {
    for (let index = 1; index < ring.length; index++) {
      const [[x0, y0], [x1, y1]] = [ring[index - 1], ring[index]];
      if (y0 > y !== y1 > y && x < x0 + ((y - y0) * (x1 - x0)) / (y1 - y0)) inside = !inside;
    }
  }
  return inside;
}

/** The names and values of the object over a pixel. */
export function attributesAt(layer, x, y) {
  const item = layer.items.findLast((one) =>
    layer.name === "trees"
      ? Math.hypot(x - one.centre[0], y - one.centre[1]) * pixelSize <= column(layer, one, "crown_radius_m")
      : one.parts.some((rings) => encloses(rings, x, y)),
  );
  return item ? layer.columns.map((name, index) => [name, item.values[index]]) : [];
}
