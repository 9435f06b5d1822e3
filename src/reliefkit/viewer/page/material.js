// How a tile is coloured and lit.

import { DataTexture, DoubleSide, ShaderMaterial, Vector2, Vector3 } from "three";
import { SIDE, pixelSize, scene } from "data";

export const Mode = { PHOTO: 0, HEIGHT: 1, HILLSHADE: 2, SLOPE: 3, VALUES: 4, CLASSES: 5 };

/** The uniforms that all tiles share. */
export const look = {
  mode: { value: Mode.HILLSHADE },
  ramp: { value: new DataTexture(new Uint8Array(1024), 256, 1) },
  span: { value: new Vector2(0, 1) },
  sun: { value: new Vector3() },
  exaggeration: { value: 1 },
  contour: { value: 0 },
};

export function setRamp(colours, span) {
  look.ramp.value.image.data.set(colours.flatMap((colour) => [...colour, 255]));
  look.ramp.value.needsUpdate = true;
  look.span.value.set(...span);
}

const vertexShader = `
  attribute float wall;
  varying vec3 here, world;
  varying float upright;
  void main() {
    here = position;
    upright = wall;
    world = (modelMatrix * vec4(position, 1.0)).xyz;
    gl_Position = projectionMatrix * modelViewMatrix * vec4(position, 1.0);
  }`;

const [[downEast, downNorth], [acrossEast, acrossNorth]] = scene.steps.map((step) => step.map((v) => v.toExponential()));

const fragmentShader = `
  uniform highp sampler2D heights, values;
  uniform sampler2D ramp;
  uniform int mode;
  uniform vec2 span;
  uniform vec3 sun;
  uniform float exaggeration, contour, scale, base, wallStep;
  varying vec3 here, world;
  varying float upright;

  float at(highp sampler2D layer, ivec2 pixel) {
    return texelFetch(layer, clamp(pixel + ${scene.border}, 0, ${SIDE - 1}), 0).r;
  }

  // Beside a wall or a hole, only the other side counts.
  float rise(ivec2 pixel, ivec2 along) {
    vec2 rises = vec2(at(heights, pixel + along), -at(heights, pixel - along)) + vec2(-1, 1) * at(heights, pixel);
    bvec2 usable = lessThan(abs(rises), vec2(wallStep));
    return ((usable.x ? rises.x : 0.0) + (usable.y ? rises.y : 0.0)) / max(float(usable.x) + float(usable.y), 1.0);
  }

  vec2 rises(ivec2 pixel) { return vec2(rise(pixel, ivec2(1, 0)), rise(pixel, ivec2(0, 1))); }

  vec2 gradient() {
    ivec2 first = ivec2(floor(here.xy - 0.5));
    vec2 share = fract(here.xy - 0.5);
    vec2 perPixel = mix(mix(rises(first), rises(first + ivec2(1, 0)), share.x),
                        mix(rises(first + ivec2(0, 1)), rises(first + 1), share.x), share.y);
    return perPixel * inverse(mat2(${acrossEast}, ${acrossNorth}, ${downEast}, ${downNorth})) / scale;
  }

  vec3 coloured(float value) {
    return texture2D(ramp, vec2((255.0 * (value - span.x) / (span.y - span.x) + 0.5) / 256.0, 0.5)).rgb;
  }

  void main() {
    vec2 slope = gradient();
    vec3 facet = normalize(cross(dFdx(world), dFdy(world)));
    vec3 normal = upright > 0.5 ? facet : normalize(vec3(-slope * exaggeration, 1.0));
    float light = max(dot(normal, sun), 0.0), height = here.z + base;
    vec3 colour = vec3(0.86);
    if (mode == ${Mode.PHOTO}) {
      vec2 place = here.xy / ${scene.tile}.0;
      // A photo has its own shadows, and shows nothing of the walls.
      colour = upright > 0.5 ? mix(textureLod(values, place, 2.0).rgb, vec3(0.7), 0.2) * (0.6 + 0.55 * light)
                             : texture2D(values, place).rgb * (1.08 + 0.35 * (light - sun.z));
    } else {
      float value = at(values, ivec2(floor(here.xy)));
      if (mode == ${Mode.HEIGHT}) colour = coloured(height);
      if (mode == ${Mode.SLOPE}) colour = coloured(upright > 0.5 ? 90.0 : degrees(atan(length(slope))));
      if (mode >= ${Mode.VALUES}) colour = value < 1e30 ? coloured(value) : vec3(0.55);
      colour *= mode == ${Mode.HILLSHADE} ? 0.25 + 0.9 * light : 0.97 + 0.5 * (light - sun.z);
    }
    if (contour > 0.0) {
      float level = height / contour, width = fwidth(level);
      float line = 1.0 - smoothstep(0.4 * width, 1.2 * width + 1e-6, abs(level - round(level)));
      colour = mix(colour, vec3(0.25, 0.12, 0.02), 0.75 * line * float(width > 1e-4) * (1.0 - smoothstep(0.2, 0.6, width)));
    }
    gl_FragColor = vec4(colour, 1.0);
  }`;

export function tileMaterial(heights, level, base, wallStep) {
  const own = { heights, values: heights, scale: 2 ** level, base, wallStep: Math.min(wallStep, 1e4 * pixelSize) };
  const uniforms = { ...look, ...Object.fromEntries(Object.entries(own).map(([name, value]) => [name, { value }])) };
  return new ShaderMaterial({ uniforms, vertexShader, fragmentShader, side: DoubleSide });
}
