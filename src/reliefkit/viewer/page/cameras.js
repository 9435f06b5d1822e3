// Orbit, fly and top-down, all with z up and y north.

import { MOUSE, OrbitControls, PerspectiveCamera, Vector3 } from "three";

const HINTS = {
  Orbit: "Drag to turn, right-drag to move, scroll to zoom, double-click to centre.",
  Fly: "Drag to look. W, A, S and D to move, Q and E to sink and climb.",
  "Top-down": "Drag to move, scroll to zoom.",
};
const UP = new Vector3(0, 0, 1);
const WIDE = 40; // degrees
const NARROW = 4; // so narrow that nothing leans

export class Cameras {
  camera = new PerspectiveCamera(WIDE);
  mode = "Orbit";
  keys = new Set();

  constructor(canvas, extent, middle, changed) {
    this.extent = extent;
    this.camera.up.copy(UP);
    this.camera.position.set(-0.25 * extent, -1.05 * extent, middle + 0.85 * extent);
    this.orbit = Object.assign(new OrbitControls(this.camera, canvas), { zoomToCursor: true, screenSpacePanning: false });
    this.orbit.target.set(-0.06 * extent, -0.06 * extent, middle);
    this.orbit.addEventListener("change", changed);
    this.set("Orbit");
    canvas.addEventListener("pointermove", (event) => {
      if (this.mode !== "Fly" || !event.buttons) return;
      this.turn(event.movementX / 400, event.movementY / 400);
      changed();
    });
    addEventListener("keydown", (event) => {
      if (this.mode !== "Fly" || !/^Key[WASDQE]$/.test(event.code) || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      if (!this.keys.size) this.movedAt = performance.now();
      this.keys.add(event.code.at(-1));
      changed();
    });
    addEventListener("keyup", (event) => this.keys.delete(event.code.at(-1)));
    addEventListener("blur", () => this.keys.clear());
  }

  get distance() {
    return this.camera.position.distanceTo(this.orbit.target);
  }

  get hint() {
    return HINTS[this.mode];
  }

  /** Radians clockwise from the top of the screen. */
  get north() {
    const right = new Vector3().setFromMatrixColumn(this.camera.matrixWorld, 0);
    return Math.atan2(right.y, right.x);
  }

  metresPerPixel(screenHeight) {
    return (2 * this.distance * Math.tan((this.camera.fov * Math.PI) / 360)) / screenHeight;
  }

  set(mode) {
    const { camera, orbit } = this;
    const above = mode === "Top-down";
    if (above !== (this.mode === "Top-down")) {
      const seen = this.metresPerPixel(1);
      camera.fov = above ? NARROW : WIDE;
      const away = new Vector3(0, above ? -1e-5 : -0.75, 0.66).setLength((this.distance * seen) / this.metresPerPixel(1));
      camera.position.copy(orbit.target).add(away);
    }
    this.mode = mode;
    Object.assign(orbit, { enabled: mode !== "Fly", enableRotate: !above, maxPolarAngle: 0.49 * Math.PI });
    orbit.mouseButtons.LEFT = above ? MOUSE.PAN : MOUSE.ROTATE;
    orbit.update();
  }

  centreOn(point) {
    this.camera.position.add(point).sub(this.orbit.target);
    this.orbit.target.copy(point);
    this.orbit.update();
  }

  turn(right, down) {
    const gaze = this.orbit.target.clone().sub(this.camera.position).applyAxisAngle(UP, -right);
    const pitch = Math.min(Math.max(down, 0.05 - gaze.angleTo(UP)), Math.PI - 0.05 - gaze.angleTo(UP));
    gaze.applyAxisAngle(UP.clone().cross(gaze).normalize(), pitch);
    this.camera.lookAt(this.orbit.target.copy(this.camera.position).add(gaze));
  }

  /** Move by the keys that are held, and fit the lens. Returns whether it is still moving. */
  step(aspect) {
    const { camera, keys, orbit } = this;
    if (keys.size) {
      const axis = (ahead, back) => keys.has(ahead) - keys.has(back);
      const move = new Vector3(axis("D", "A"), 0, axis("S", "W")).applyQuaternion(camera.quaternion);
      const seconds = Math.min(performance.now() - this.movedAt, 200) / 1000;
      move.addScaledVector(UP, axis("E", "Q")).multiplyScalar(0.3 * this.distance * seconds);
      for (const point of [camera.position, orbit.target]) point.add(move);
      this.movedAt = performance.now();
    }
    const near = this.distance / (this.mode === "Top-down" ? 5 : 100);
    Object.assign(camera, { aspect, near, far: 2 * this.distance + 4 * this.extent });
    camera.updateProjectionMatrix();
    camera.updateMatrixWorld();
    return keys.size > 0;
  }
}
