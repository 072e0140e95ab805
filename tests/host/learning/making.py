"""Small labelled data sets for the tests."""

import numpy as np
import rasterio

from cloudsieve.learning.cameras import Ground
from cloudsieve.scenes import generate_scene, write_scene
from cloudsieve.scenes.reading.source import gdal


def write_image(path, values, driver="GTiff", palette=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    bands = np.asarray(values).reshape(-1, *np.shape(values)[-2:])
    count, height, width = bands.shape
    shape = {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    with gdal(), rasterio.open(path, "w", driver=driver, **shape, **options) as file:
        file.write(bands)
        if palette:
            file.write_colormap(1, palette)
    return path


def write_dataset(folder, train=4, test=2, side=160):
    """Generated scenes with their true masks, in two groups; gives the manifest."""
    rows = ["image,label,split"]
    for seed in range(train + test):
        scene, truth = generate_scene(side, side, seed=seed, cloud=0.2 + 0.1 * (seed % 4))
        name = f"{'odd' if seed % 2 else 'even'}/{seed}"
        write_scene(scene, folder / f"{name}.tif")
        write_image(folder / f"{name}.png", truth.astype(np.uint8), "PNG")
        rows.append(f"{name}.tif,{name}.png,{'train' if seed < train else 'test'}")
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")
    return folder / "manifest.csv"


def ground(plane, labels=None):
    """Grey ground in three visible bands."""
    plane = np.asarray(plane, np.float32)
    labels = np.zeros(plane.shape, np.uint8) if labels is None else labels
    bands = "blue", "green", "red"
    return Ground(bands, np.stack([plane] * 3), labels, np.zeros(plane.shape, bool))
