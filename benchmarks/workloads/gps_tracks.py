"""Odometer, moving speed and depot range for a fleet of vehicles from raw GPS fixes."""

import numpy as np

KIND = "fusion"

EARTH_RADIUS_KM = 6371.0088


def haversine(lat1, lon1, lat2, lon2):
    lat1, lon1, lat2, lon2 = map(np.radians, (lat1, lon1, lat2, lon2))
    h = (
        np.sin((lat2 - lat1) / 2) ** 2
        + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    )
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(h))


def inputs(rng, scale):
    shape = (max(2, int(300 * scale)), 2000)
    heading = np.cumsum(rng.normal(0, 0.3, shape), axis=1)
    step = np.where(rng.random(shape) < 0.2, 5e-5, 3e-3) * rng.uniform(0.7, 1.3, shape)
    lat = 48.1 + np.cumsum(step * np.cos(heading), axis=1)
    lon = 11.6 + np.cumsum(step * np.sin(heading), axis=1)
    timestamps = 1_700_000_000 + np.cumsum(rng.integers(15, 30, shape), axis=1)
    return np.stack([lat, lon], axis=-1), timestamps, (48.137, 11.575)


def run(fixes, timestamps, depot, min_speed=5.0):
    lat, lon = fixes[..., 0], fixes[..., 1]
    leg_km = haversine(lat[:, :-1], lon[:, :-1], lat[:, 1:], lon[:, 1:])
    hours = np.diff(timestamps, axis=1) / 3600
    speed = leg_km / hours

    moving = speed > min_speed
    leg_km[~moving] = 0.0
    odometer = np.cumsum(leg_km, axis=1)
    moving_speed = odometer[:, -1] / (hours * moving).sum(axis=1)

    from_depot = haversine(lat, lon, *depot)
    return odometer, moving_speed, speed.max(axis=1), from_depot.max(axis=1)
