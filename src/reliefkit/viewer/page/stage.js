// What is drawn, and when. The world is in metres from the scene's middle, which keeps float32 exact enough.

import {
  Color, ColorManagement, DirectionalLight, DoubleSide, Group, HemisphereLight, LinearSRGBColorSpace, Mesh,
  MeshBasicMaterial, PlaneGeometry, Raycaster, Scene, Vector2, WebGLRenderer,
} from "three";
import { Cameras } from "cameras";
import { metres, scene } from "data";
import { look } from "material";
import { Terrain } from "terrain";

ColorManagement.enabled = false; // a legend's colours are drawn as they are
const PATIENCE = 700; // milliseconds

export class Stage {
  world = Object.assign(new Scene(), { background: new Color(0xdde6ee) });
  /** Holds things in the scene's columns, rows, and metres above `base`. */
  ground = Object.assign(new Group(), { matrixAutoUpdate: false });
  base = scene.heights[0];
  sun = new DirectionalLight(0xffffff, 1.8);
  compared = null;
  swipe = 0.5;

  constructor(canvas, drawn, failed) {
    const [rows, cols] = scene.shape;
    const extent = Math.max(Math.hypot(...metres(cols, 0)), Math.hypot(...metres(0, rows)));
    Object.assign(this, { canvas, drawn });
    this.renderer = new WebGLRenderer({ canvas, antialias: true });
    this.renderer.outputColorSpace = LinearSRGBColorSpace;
    this.cameras = new Cameras(canvas, extent, (scene.heights[1] - this.base) / 4, this.redraw);
    this.terrains = scene.surfaces.map(({ id }) => new Terrain(id, this.base, this.tileLoaded, failed));
    const water = new MeshBasicMaterial({ color: 0x1f78c8, transparent: true, opacity: 0.65, side: DoubleSide });
    this.water = new Mesh(new PlaneGeometry(cols, rows).translate(cols / 2, rows / 2, 0), water);
    const sky = new HemisphereLight(0xffffff, 0x999999, 1.6);
    sky.position.set(0, 0, 1);
    this.world.add(this.ground.add(...this.terrains, this.water), this.sun, sky);
    addEventListener("resize", this.redraw);
  }

  get inView() {
    return this.compared ? [this.terrains[0], this.compared] : [this.terrains[0]];
  }

  get loading() {
    return this.inView.some((terrain) => terrain.loading);
  }

  exaggerate(factor) {
    const [[downEast, downNorth], [acrossEast, acrossNorth]] = scene.steps;
    const [east, north] = metres(-scene.shape[1] / 2, -scene.shape[0] / 2);
    this.ground.matrix.set(acrossEast, downEast, 0, east, acrossNorth, downNorth, 0, north, 0, 0, factor, 0, 0, 0, 0, 1);
    this.ground.updateMatrixWorld(true);
    look.exaggeration.value = factor;
  }

  /** Degrees clockwise from north, and above the horizon. */
  light(azimuth, elevation) {
    const [turn, lift] = [azimuth, elevation].map((degrees) => (degrees * Math.PI) / 180);
    look.sun.value.set(Math.sin(turn) * Math.cos(lift), Math.cos(turn) * Math.cos(lift), Math.sin(lift));
    this.sun.position.copy(look.sun.value);
  }

  redraw = () => {
    this.frame ??= requestAnimationFrame(this.draw);
  };

  // Drawing after every tile would slow a weak graphics card's loading.
  tileLoaded = () => {
    for (const terrain of this.inView) terrain.refresh(this.cameras.camera, this.canvas.clientHeight);
    if (!this.loading || performance.now() - this.drawnAt > PATIENCE) this.redraw();
  };

  draw = () => {
    const { canvas, renderer, cameras } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    this.frame = null;
    if (!renderer.getSize(new Vector2()).equals(new Vector2(width, height))) {
      renderer.setDrawingBufferSize(width, height, Math.min(devicePixelRatio, 2));
    }
    if (cameras.step(width / height)) this.redraw();
    const split = this.compared ? Math.round(this.swipe * width) : 0;
    renderer.setScissorTest(true);
    this.inView.forEach((terrain, side) => {
      terrain.refresh(cameras.camera, height);
      for (const other of this.terrains) other.visible = other === terrain;
      renderer.setScissor(side ? 0 : split, 0, side ? split : width - split, height);
      renderer.render(this.world, cameras.camera);
    });
    this.drawnAt = performance.now();
    this.drawn(this.loading);
  };

  /** What is under the pointer: in the world, and in the scene's pixels. */
  pick({ clientX, clientY }, solids = []) {
    const { clientWidth, clientHeight } = this.canvas;
    const ray = new Raycaster();
    ray.setFromCamera(new Vector2((2 * clientX) / clientWidth - 1, 1 - (2 * clientY) / clientHeight), this.cameras.camera);
    const terrain = clientX < this.swipe * clientWidth ? this.inView.at(-1) : this.inView[0];
    const [hit] = ray.intersectObjects([...terrain.shown, ...solids], false);
    // A little way in, so that a wall belongs to what stands behind it.
    const inside = hit && hit.point.clone().addScaledVector(ray.ray.direction, 0.01);
    return hit && { point: hit.point, pixel: this.ground.worldToLocal(inside) };
  }
}
