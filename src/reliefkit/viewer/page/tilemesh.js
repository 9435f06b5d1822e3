// A tile's heights as triangles: smooth where the ground is, with upright walls where it steps, and holes for nodata.

import { BufferAttribute, BufferGeometry } from "three";
import { SIDE, pixelSize, scene } from "data";

const { tile: TILE, border: BORDER } = scene;
const CORNERS = [[0, 0], [1, 0], [1, 1], [0, 1]];
const AROUND = [[-1, -1], [0, -1], [0, 0], [-1, 0]]; // the pixels that meet at a corner
const WIDEST_WALL = 6; // metres. Across a wider pixel, a step is a slope.

/** The metres between neighbouring pixels above which there is a wall. */
export function wallStep(level) {
  const cell = pixelSize * 2 ** level;
  return cell > WIDEST_WALL ? Infinity : Math.max(2.2, 2.5 * cell);
}

/** In the tile's own pixels. `base` is taken off the heights, to keep them small. */
export function tileMesh(values, level, base) {
  const cell = pixelSize * 2 ** level;
  const step = wallStep(level);
  const at = (x, y) => values[(y + BORDER) * SIDE + x + BORDER];
  const splits = (a, b) => Math.abs(a - b) > step;

  // A corner on a wall moves toward its two neighbours on that wall, which straightens the pixels' stairs.
  function place(x, y) {
    const [nw, ne, se, sw] = [at(x - 1, y - 1), at(x, y - 1), at(x, y), at(x - 1, y)];
    const [up, right, low, left] = [splits(nw, ne), splits(ne, se), splits(se, sw), splits(sw, nw)];
    return up + right + low + left === 2 ? [x + (right - left) / 4, y + (low - up) / 4] : [x, y];
  }

  const positions = [];
  const walls = [];
  const indices = [];
  const made = new Array((TILE + 3) ** 2);

  function add(x, y, z, wall) {
    positions.push(x, y, z);
    return walls.push(wall) - 1;
  }

  // A corner's height, for one of its pixels, is the mean of those that no wall parts from that one.
  function corner(x, y, own) {
    let sum = 0;
    let count = 0;
    for (const [dx, dy] of AROUND) {
      const height = at(x + dx, y + dy);
      if (Math.abs(height - own) <= step) {
        sum += height;
        count += 1;
      }
    }
    const z = sum / count - base;
    const known = (made[(y + 1) * (TILE + 3) + x + 1] ??= []);
    for (const index of known) if (positions[3 * index + 2] === z) return index;
    known.push(add(...place(x, y), z, 0));
    return known.at(-1);
  }

  function wall(vertices, drops, upright) {
    const [a, b, c, d] = vertices.map((v, i) =>
      add(positions[3 * v], positions[3 * v + 1], positions[3 * v + 2] - drops[i], upright),
    );
    indices.push(a, b, c, a, c, d);
  }

  for (let y = 0; y < TILE; y++) {
    for (let x = 0; x < TILE; x++) {
      const own = at(x, y);
      if (Number.isNaN(own)) continue;
      const ours = CORNERS.map(([dx, dy]) => corner(x + dx, y + dy, own));
      indices.push(ours[0], ours[1], ours[2], ours[0], ours[2], ours[3]);
      for (let side = 0; side < 4; side++) {
        const [from, to] = [CORNERS[side], CORNERS[(side + 1) % 4]];
        const [nextX, nextY] = [x + from[0] + to[0] - 1, y + from[1] + to[1] - 1];
        const other = at(nextX, nextY);
        if (Number.isNaN(other)) continue;
        const [a, b] = [ours[side], ours[(side + 1) % 4]];
        if (Math.min(nextX, nextY) < 0 || Math.max(nextX, nextY) >= TILE) {
          wall([a, b, b, a], [0, 0, 2 * cell, 2 * cell], 0); // a skirt hides the crack to a coarser neighbour
        }
        if (side !== 1 && side !== 2) continue;
        const [c, d] = [corner(x + to[0], y + to[1], other), corner(x + from[0], y + from[1], other)];
        if (a !== d || b !== c) wall([a, b, c, d], [0, 0, 0, 0], +splits(own, other));
      }
    }
  }
  const geometry = new BufferGeometry();
  geometry.setAttribute("position", new BufferAttribute(new Float32Array(positions), 3));
  geometry.setAttribute("wall", new BufferAttribute(new Float32Array(walls), 1));
  geometry.setIndex(new BufferAttribute(new Uint32Array(indices), 1));
  geometry.computeBoundingBox();
  return geometry;
}
