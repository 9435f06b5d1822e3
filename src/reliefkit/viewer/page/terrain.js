// A surface as a tree of tiles, each split while its pixels are large on the screen.

import { Box3, DataTexture, FloatType, Frustum, Group, Matrix4, Mesh, RedFormat, Texture } from "three";
import { SIDE, loadTile, pixelSize, scene } from "data";
import { tileMaterial } from "material";
import { tileMesh, wallStep } from "tilemesh";

const SHARPNESS = 2.5; // screen pixels that a tile's pixel may cover
const KEPT = 250; // tiles, beyond those in view
const AT_ONCE = 6;

function texture(content) {
  // Shaders cannot be relied on to tell NaN.
  const made = content instanceof Float32Array
    ? new DataTexture(content.map((v) => (Number.isNaN(v) ? 1e35 : v)), SIDE, SIDE, RedFormat, FloatType)
    : Object.assign(new Texture(content), { anisotropy: 4 });
  made.needsUpdate = true;
  return made;
}

export class Terrain extends Group {
  tiles = new Map();
  loading = 0;
  drape = null;
  shown = [];

  constructor(surface, base, changed, failed) {
    super();
    Object.assign(this, { surface, base, changed, failed });
  }

  /** Show the best tiles that are ready, and ask for the better ones. */
  refresh(camera, screenHeight) {
    const view = new Matrix4().multiplyMatrices(camera.projectionMatrix, camera.matrixWorldInverse);
    const frustum = new Frustum().setFromProjectionMatrix(view);
    const focal = screenHeight / 2 / Math.tan((camera.fov * Math.PI) / 360);
    const wanted = [];
    const now = performance.now();
    const ready = (tile) => {
      tile.used = now;
      if (tile.drape !== this.drape || !tile.mesh) wanted.push(tile);
      return tile.mesh && tile.drape === this.drape;
    };
    const visit = (tile) => {
      const box = new Box3().copy(tile.mesh.geometry.boundingBox).applyMatrix4(tile.mesh.matrixWorld);
      if (!box.isEmpty() && !frustum.intersectsBox(box)) return [];
      // A coarse tile with no heights may have missed a few.
      const size = box.isEmpty() ? 0 : (focal * pixelSize * 2 ** tile.level) / box.distanceToPoint(camera.position);
      if (tile.level === scene.finest || size < SHARPNESS) return [tile];
      const children = this.childrenOf(tile);
      return children.map(ready).every(Boolean) ? children.flatMap(visit) : [tile];
    };
    const root = this.tile(scene.coarsest, 0, 0);
    this.shown = ready(root) ? visit(root).map((tile) => tile.mesh) : [];
    for (const mesh of this.children) mesh.visible = this.shown.includes(mesh);
    for (const tile of wanted.sort((a, b) => b.level - a.level)) if (!tile.busy && this.loading < AT_ONCE) this.load(tile);
    const idle = [...this.tiles.values()].filter((tile) => tile.used < now && !tile.busy);
    for (const tile of idle.sort((a, b) => b.used - a.used).slice(KEPT)) this.drop(tile);
  }

  tile(level, row, col) {
    const key = [level, row, col].join();
    if (!this.tiles.has(key)) this.tiles.set(key, { key, level, row, col });
    return this.tiles.get(key);
  }

  childrenOf({ level, row, col }) {
    const span = scene.tile * 2 ** (level - 1);
    return [[0, 0], [0, 1], [1, 0], [1, 1]]
      .map(([down, across]) => [2 * row + down, 2 * col + across])
      .filter(([r, c]) => r * span < scene.shape[0] && c * span < scene.shape[1])
      .map(([r, c]) => this.tile(level - 1, r, c));
  }

  async load(tile) {
    const { level, row, col } = tile;
    const { drape } = this;
    tile.busy = true;
    this.loading += 1;
    try {
      const [heights, values] = await Promise.all([this.surface, drape].map((id) => id && loadTile(id, level, row, col)));
      tile.mesh ??= this.build(heights, tile);
      const { uniforms } = tile.mesh.material;
      if (uniforms.values.value !== uniforms.heights.value) uniforms.values.value.dispose();
      uniforms.values.value = values ? texture(values) : uniforms.heights.value;
      Object.assign(tile, { drape, busy: false });
    } catch (error) {
      this.failed(error); // it stays busy, so that it is not asked for again
    }
    this.loading -= 1;
    this.changed();
  }

  build(heights, { level, row, col }) {
    const material = tileMaterial(texture(heights), level, this.base, wallStep(level));
    const mesh = new Mesh(tileMesh(heights, level, this.base), material);
    mesh.scale.set(2 ** level, 2 ** level, 1);
    mesh.position.set(col, row, 0).multiplyScalar(scene.tile * 2 ** level);
    mesh.frustumCulled = false;
    this.add(mesh);
    mesh.updateWorldMatrix(true, false);
    return mesh;
  }

  drop({ key, mesh }) {
    this.tiles.delete(key);
    if (!mesh) return;
    const { heights, values } = mesh.material.uniforms;
    for (const part of [mesh.geometry, mesh.material, heights.value, values.value]) part.dispose();
    this.remove(mesh);
  }
}
