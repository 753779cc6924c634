"""What a good engineer would write today: a float backbone at 224 px and streaming LDA.

The graph normalises the pixels itself, and JPEGs are decoded at a reduced size. As a script,
`usual.py NETWORK HEAD DECODER IMAGE...` prints labels. It imports nothing of edge-cl.
"""

import os
import sys

import numpy as np

SIDE = 224


def with_opencv(image, reduction=2):
    """OpenCV must be told the reduction; one camera's files all have the same size."""
    import cv2

    if isinstance(image, np.ndarray):
        return cv2.resize(image, (SIDE, SIDE))
    flag = getattr(cv2, f"IMREAD_REDUCED_COLOR_{reduction}", cv2.IMREAD_COLOR)
    return cv2.cvtColor(cv2.resize(cv2.imread(str(image), flag), (SIDE, SIDE)), cv2.COLOR_BGR2RGB)


def with_pillow(file):
    """Slower than OpenCV on each image, and quicker to import."""
    from PIL import Image

    image = Image.open(file)
    image.draft(None, (SIDE, SIDE))
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def onnxruntime_network(path, threads):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    return lambda pixels: session.run(["features"], {"pixels": pixels[None]})[0][0]


def write_head(path, classes=100, dim=960):
    weights = np.random.default_rng(0).random((classes, dim), np.float32)
    scatter = np.eye(dim, dtype=np.float32)
    np.savez(path, means=weights, weights=weights, biases=weights[:, 0], scatter=scatter)


class Pipeline:
    """`workers` are copies of the network on one thread each, which is faster on many images."""

    def __init__(self, decode, network, head, workers=()):
        self.decode, self.network, self.workers = decode, network, workers
        self.saved = np.load(head)
        self.weights, self.biases = self.saved["weights"], self.saved["biases"]
        self.means = self.scatter = None

    def features(self, images):
        if len(self.workers) < 2 or len(images) == 1:
            return np.stack([self.network(self.decode(image)) for image in images])
        from concurrent.futures import ThreadPoolExecutor

        def run(network, share):
            return [network(self.decode(image)) for image in share]

        with ThreadPoolExecutor(count := len(self.workers)) as pool:
            shares = np.array_split(np.array(images), count)
            return np.concatenate(list(pool.map(run, self.workers, shares)))

    def predict(self, image):
        return int((self.weights @ self.network(self.decode(image)) + self.biases).argmax())

    def predict_many(self, images):
        return (self.features(images) @ self.weights.T + self.biases).argmax(axis=1)

    def predict_regions(self, frame, regions):
        boxes = np.rint(np.multiply(regions, frame.shape[1::-1] * 2)).astype(int)
        return [self.predict(frame[y0:y1, x0:x1]) for x0, y0, x1, y1 in boxes]

    def learn_class(self, images, path):
        """In one batch, which is far faster than the published update for each image."""
        if self.scatter is None:
            self.means, self.scatter = self.saved["means"], self.saved["scatter"]
        x = self.features(images)
        self.means[-1] = x.mean(axis=0)
        errors = x - self.means[-1]
        self.scatter += errors.T @ errors
        ridge = np.eye(x.shape[1], dtype=np.float32) * self.scatter.diagonal().mean()
        self.weights = np.linalg.solve(self.scatter + ridge, self.means.T).T.copy()
        self.biases = -(self.weights * self.means).sum(axis=1) / 2
        with open(path, "wb") as file:  # noqa: PTH123
            np.savez(file, **{name: getattr(self, name) for name in self.saved})
            file.flush()
            os.fsync(file.fileno())


if __name__ == "__main__":
    network_file, head_file, decoder, *files = sys.argv[1:]
    pipeline = Pipeline(globals()[decoder], onnxruntime_network(network_file, 0), head_file)
    for name in files:
        print(pipeline.predict(name))
