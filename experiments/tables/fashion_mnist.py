"""Write Fashion-MNIST as CSV: the class, then 784 pixels, with no header.

    python experiments/tables/fashion_mnist.py FOLDER

The data is Zalando Research's (Xiao, Rasul and Vollgraf, 2017), under the MIT licence. It is
read from Debian's `dataset-fashion-mnist` if that is installed, and downloaded otherwise.
"""

import gzip
import sys
import urllib.request
from pathlib import Path

import numpy as np

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
PUBLIC_ADDRESS = "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion"
PIXELS = 28 * 28


def read_idx(name: str, header_bytes: int) -> np.ndarray:
    if (DEBIAN_FOLDER / name).exists():
        packed = (DEBIAN_FOLDER / name).read_bytes()
    else:
        with urllib.request.urlopen(f"{PUBLIC_ADDRESS}/{name}", timeout=60) as response:
            packed = response.read()
    return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header_bytes)


def write_csv(part: str, path: Path) -> None:
    """`part` is "train" (60,000 rows) or "t10k" (10,000)."""
    labels = read_idx(f"{part}-labels-idx1-ubyte.gz", 8)
    images = read_idx(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, PIXELS)
    np.savetxt(path, np.column_stack([labels, images]), fmt="%d", delimiter=",")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for part, name in (("train", "data.csv"), ("t10k", "test.csv")):
        write_csv(part, folder / name)
        print(folder / name)
