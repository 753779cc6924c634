"""What an engineer would write today: a float backbone at 224 px and streaming LDA.

As a script, `usual.py NETWORK HEAD DECODER IMAGE...` prints labels. It imports nothing of edge-cl.
"""

import os
import sys

import numpy as np

SIDE = 224
MEAN = np.float32([123.675, 116.28, 103.53]).reshape(3, 1, 1)
SCALE = 1 / np.float32([58.395, 57.12, 57.375]).reshape(3, 1, 1)


def with_opencv(image, reduced=False):
    import cv2

    if not isinstance(image, np.ndarray):
        flag = cv2.IMREAD_COLOR
        if reduced:
            large = os.stat(image).st_size > 10**6  # noqa: PTH116
            flag = cv2.IMREAD_REDUCED_COLOR_8 if large else cv2.IMREAD_REDUCED_COLOR_2
        image = cv2.imread(str(image), flag)
    return cv2.resize(image, (SIDE, SIDE))[..., ::-1]


def with_pillow(image):
    from PIL import Image

    opened = Image.fromarray(image) if isinstance(image, np.ndarray) else Image.open(image)
    return np.asarray(opened.resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def onnxruntime_network(path, threads):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    name = session.get_inputs()[0].name
    return lambda x: session.run(None, {name: x[None]})[0][0]


class Pipeline:
    def __init__(self, decode, network, head):
        self.decode, self.network = decode, network
        self.state = dict(np.load(head))

    def features(self, image):
        x = self.decode(image).transpose(2, 0, 1).astype(np.float32, order="C")
        x -= MEAN
        x *= SCALE
        return self.network(x)

    def predict(self, image):
        return int((self.state["weights"] @ self.features(image) + self.state["biases"]).argmax())

    def learn_class(self, images, path):
        """In one batch, which is far faster than the published update for each image."""
        x, state = np.stack([self.features(image) for image in images]), self.state
        state["means"][-1] = x.mean(axis=0)
        errors = x - state["means"][-1]
        state["scatter"] += errors.T @ errors
        ridge = np.eye(x.shape[1], dtype=np.float32) * state["scatter"].diagonal().mean()
        state["weights"] = np.linalg.solve(state["scatter"] + ridge, state["means"].T).T.copy()
        state["biases"] = -(state["weights"] * state["means"]).sum(axis=1) / 2
        with open(path, "wb") as file:  # noqa: PTH123
            np.savez(file, **state)
            file.flush()
            os.fsync(file.fileno())


if __name__ == "__main__":
    network_file, head_file, decoder, *files = sys.argv[1:]
    pipeline = Pipeline(globals()[decoder], onnxruntime_network(network_file, 0), head_file)
    for name in files:
        print(pipeline.predict(name))
