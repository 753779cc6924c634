"""A LiteRT (TensorFlow Lite) backbone as the extractor, in place of onnxruntime.

    pip install ai-edge-litert    # for 64-bit systems only
    python examples/litert_extractor.py backbone.tflite parts.ecl --teach photos/bolt photos/nut
    python examples/litert_extractor.py backbone.tflite parts.ecl new.jpg

The backbone's output is one feature vector. An NPU's SDK goes in the same place: `features`.
"""

import argparse
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from edge_cl import Extractor, Learner

# Set these as in the backbone's training. They are for pixels from 0 to 255.
MEAN, STD = 127.5, 127.5


def litert_extractor(file: Path) -> Extractor:
    content = file.read_bytes()
    interpreter = Interpreter(model_content=content)  # add a delegate here for an accelerator
    interpreter.allocate_tensors()
    (given,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()

    def features(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        x = (pixels[None] - MEAN) / STD
        scale, zero = given["quantization"]  # 0, 0 for a float tensor
        if scale:
            limits = np.iinfo(given["dtype"])
            x = np.rint(x / scale + zero).clip(limits.min, limits.max)
        interpreter.set_tensor(given["index"], x.astype(given["dtype"]))
        interpreter.invoke()
        scale, zero = result["quantization"]
        return (interpreter.get_tensor(result["index"]).astype(np.float32) - zero) * (scale or 1)

    # All that decides the features goes into the id, so a model refuses any other.
    _, height, width, _ = given["shape"]
    settings = f"{MEAN} {STD}".encode()
    return Extractor.from_function(features, size=(width, height), id=content + settings)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("backbone", type=Path)
parser.add_argument("model", type=Path)
parser.add_argument("images", type=Path, nargs="*")
parser.add_argument("--teach", metavar="FOLDER", type=Path, nargs="+", default=[])
args = parser.parse_args()

start = Learner.open if args.model.exists() else Learner.create
with start(args.model, litert_extractor(args.backbone)) as learner:
    for folder in args.teach:
        print("learned", learner.learn_class(folder, folder.name).label)
    for image in args.images:
        print(f"{image}: {learner.predict(image).label or 'none of these'}")
