"""One window refined: by the conditional mean, or by samples of the flow."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from reliefkit.arrays import FloatArray
from reliefkit.jobs.refine import flow
from reliefkit.jobs.refine.patch import Patch, image_channels
from reliefkit.measure.metrics import Z90
from reliefkit.raster.tiling import Window

Coder = Callable[[FloatArray], FloatArray]

FURTHEST = 3  # sigmas that a sample may lie from the mean


@dataclass(frozen=True)
class Network:
    """A `Refiner`'s methods as functions of arrays. A backbone with no VAE has only the first."""

    forward: Callable[..., FloatArray]
    decode: Coder = np.asarray
    encode_noise: Coder = np.asarray
    encode_dsm: Coder = np.asarray
    encode_image: Coder = np.asarray


@dataclass(frozen=True)
class Mode:
    """One step gives the conditional mean, with no noise. More give the mean of `samples` paths."""

    steps: int = 1
    samples: int = 1


def refine_patch(
    network: Network, timing: flow.Timing, mode: Mode, patch: Patch, image: FloatArray, place: Window
) -> FloatArray:
    """(3, rows, cols) in metres: the surface, its raw sigma, and the spread of the samples.

    `place` is where the patch lies on the map, in pixels.
    """
    frame = np.array([patch.frame], np.float32)
    conditions = network.encode_dsm(patch.channels()[None]), network.encode_image(image_channels(image)[None])

    def answer(x: FloatArray, t: float) -> FloatArray:
        return network.forward(x, np.array([t], np.float32), frame, *conditions)

    def surface(state: FloatArray) -> FloatArray:
        return patch.restore(network.decode(state)[0, 0])

    first = answer(network.encode_noise(np.zeros((1, 1, *place.shape), np.float32)), 0)
    mean, sigma = surface(first[:, :-1]), cv2.resize(np.exp(first[0, -1].clip(-7, 7)), place.shape[::-1])
    if mode.steps == 1:
        return np.stack([mean, sigma, np.zeros_like(mean)], dtype=np.float32)

    times = timing.steps(mode.steps, patch.frame.s)
    total, squares = np.zeros_like(mean), np.zeros_like(mean)
    for seed in range(mode.samples):
        noise = network.encode_noise(flow.keyed_noise(place, seed)[None, None])
        departure = surface(flow.euler(lambda x, t: answer(x, t)[:, :-1], noise, times)) - mean
        # Where the network is sure, as on level ground, a sample's stray peaks are not detail.
        departure = departure.clip(-FURTHEST * sigma, FURTHEST * sigma)
        total += departure
        squares += departure**2
    shift = total / mode.samples
    return np.stack(
        [mean + shift, shifted_sigma(sigma, shift), np.sqrt(np.maximum(squares / mode.samples - shift**2, 0))]
    )


def shifted_sigma(sigma: FloatArray, shift: FloatArray) -> FloatArray:
    """The sigma whose 90% interval still holds, around an estimate that is `shift` away from the mean."""
    one_sided = 1.282  # sigmas below which 90% of a normal distribution lies
    return np.asarray((one_sided * sigma + np.hypot((Z90 - one_sided) * sigma, shift)) / Z90)
