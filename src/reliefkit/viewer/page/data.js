// The scene's description, and its tiles: from inside the page, or from its server.

export const scene = JSON.parse(document.getElementById("scene").textContent);
export const SIDE = scene.tile + 2 * scene.border;
const KEPT = 1500; // tiles
const cache = new Map();

async function download(key) {
  const response = await fetch(scene.tiles ? `data:;base64,${scene.tiles[key]}` : key);
  if (!response.ok) throw new Error(await response.text());
  if (key.startsWith("photo")) return createImageBitmap(await response.blob());
  const inflated = response.body.pipeThrough(new DecompressionStream("deflate"));
  return new Float32Array(await new Response(inflated).arrayBuffer());
}

export function loadTile(layer, level, row, col) {
  const key = [layer, level, row, col].join("/");
  const tile = cache.get(key) ?? download(key);
  cache.delete(key);
  cache.set(key, tile);
  if (cache.size > KEPT) cache.delete(cache.keys().next().value);
  return tile;
}

/** The value of the pixel that holds (x, y), which count the scene's columns and rows. */
export async function valueAt(layer, x, y, level = scene.finest) {
  if (!(x >= 0 && y >= 0 && x < scene.shape[1] && y < scene.shape[0])) return NaN;
  const [col, row] = [x, y].map((at) => Math.floor(at / 2 ** level));
  const values = await loadTile(layer, level, Math.floor(row / scene.tile), Math.floor(col / scene.tile));
  return values[((row % scene.tile) + scene.border) * SIDE + (col % scene.tile) + scene.border];
}

const [down, across] = scene.steps;
export const pixelSize = Math.max(Math.hypot(...down), Math.hypot(...across));

/** Metres east and north in a move of x columns and y rows. */
export function metres(x, y) {
  return [x * across[0] + y * down[0], x * across[1] + y * down[1]];
}
