"""CIE94 colour difference between an 8-bit sRGB proof and its reference image."""

import numpy as np

KIND = "fusion"

D65_WHITE = (0.95047, 1.0, 1.08883)


def linearize(image):
    c = image.astype(np.float32) / 255
    return np.where(c <= 0.04045, c / 12.92, ((c + 0.055) / 1.055) ** 2.4)


def lab_curve(t, delta=6 / 29):
    return np.where(t > delta**3, np.cbrt(t), t / (3 * delta**2) + 4 / 29)


def rgb_to_lab(image, white=D65_WHITE):
    rgb = linearize(image)
    r, g, b = rgb[:, :, 0], rgb[:, :, 1], rgb[:, :, 2]
    fx = lab_curve((0.4124 * r + 0.3576 * g + 0.1805 * b) / white[0])
    fy = lab_curve((0.2126 * r + 0.7152 * g + 0.0722 * b) / white[1])
    fz = lab_curve((0.0193 * r + 0.1192 * g + 0.9505 * b) / white[2])
    return np.stack([116 * fy - 16, 500 * (fx - fy), 200 * (fy - fz)], axis=-1)


def inputs(rng, scale):
    height, width = int(600 * scale**0.5), int(800 * scale**0.5)
    reference = rng.integers(0, 256, (height, width, 3), dtype=np.uint8)
    cast = rng.integers(-25, 26, reference.shape, dtype=np.int16)
    proof = np.clip(reference + cast, 0, 255).astype(np.uint8)
    return reference, np.ascontiguousarray(proof[..., ::-1])


def run(reference_rgb, proof_bgr):
    lab1 = rgb_to_lab(reference_rgb)
    lab2 = rgb_to_lab(proof_bgr[..., ::-1])
    chroma1 = np.hypot(lab1[..., 1], lab1[..., 2])
    chroma2 = np.hypot(lab2[..., 1], lab2[..., 2])
    diff = lab1 - lab2
    d_chroma = chroma1 - chroma2
    d_hue_sq = np.maximum((diff[..., 1:] ** 2).sum(axis=-1) - d_chroma**2, 0)
    delta_e = np.sqrt(
        diff[..., 0] ** 2
        + (d_chroma / (1 + 0.045 * chroma1)) ** 2
        + d_hue_sq / (1 + 0.015 * chroma1) ** 2
    )
    return delta_e, delta_e.mean(axis=1), delta_e.max()
