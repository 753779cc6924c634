"""The float backbone for other runtimes, and the thesis's training recipe in PyTorch."""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from edge_cl.arrays import Array
from edge_cl.export.layers import PIXELS, Add, Backbone

Network = Callable[[Array], Array]  # uint8 RGB [224, 224, 3] -> features


def openvino_network(path: Path, threads: int) -> Network:
    """With its default precision, which is bfloat16 where the processor has it."""
    sys.modules["openvino_telemetry"] = None  # or importing it reports to its makers
    import openvino

    model = openvino.Core().read_model(path)
    model.reshape([1, 224, 224, 3])
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    settings |= {"ENABLE_HYPER_THREADING": True, "ENABLE_CPU_PINNING": False}
    request = openvino.compile_model(model, "CPU", settings).create_infer_request()
    return lambda x: request.infer([x[None]], share_inputs=True)[0][0]


def ncnn_network(backbone: Backbone, folder: Path, threads: int) -> Network:
    import ncnn

    lines, weights, blobs = [f"Input in 0 1 {PIXELS}"], [], 1
    skipped = {layer.sources[0] for layer in backbone.layers if isinstance(layer, Add)}
    for layer in backbone.layers:
        output = f"{layer.name}.both" if layer.name in skipped else layer.name
        if isinstance(layer, Add):
            lines.append(
                f"BinaryOp {output} 2 1 {layer.sources[0]}.skip {layer.sources[1]} {output}"
            )
        else:
            channels, _, size, _ = layer.kernel.shape
            kind, groups = (
                ("ConvolutionDepthWise", channels) if layer.depthwise else ("Convolution", 1)
            )
            lines.append(
                f"{kind} {output} 1 1 {layer.source} {output} 0={channels} 1={size} "
                f"3={layer.stride} 4={size // 2} 5=1 6={layer.kernel.size} "
                f"7={groups} 9={layer.relu:d}"
            )
            weights += [np.zeros(1), layer.kernel.ravel(), layer.bias]  # 0 marks float32
        if layer.name in skipped:  # ncnn lets a tensor be read once
            lines.append(f"Split {layer.name}.split 1 2 {output} {layer.name} {layer.name}.skip")
        blobs += 1 + 2 * (layer.name in skipped)
    lines.append(f"Pooling pool 1 1 {backbone.layers[-1].name} features 0=1 4=1")
    (folder / "net.param").write_text("\n".join(["7767517", f"{len(lines)} {blobs + 1}", *lines]))
    np.concatenate(weights).astype(np.float32).tofile(folder / "net.bin")
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.load_param(str(folder / "net.param"))
    net.load_model(str(folder / "net.bin"))

    def run(pixels: Array) -> Array:
        x = ncnn.Mat.from_pixels(pixels, ncnn.Mat.PixelType.PIXEL_RGB, 224, 224)
        x.substract_mean_normalize(backbone.pixel_mean.tolist(), [])
        with net.create_extractor() as extractor:
            extractor.input(PIXELS, x)
            return np.array(extractor.extract("features")[1])

    return run


def thesis_fit(vectors: Array, threads: int) -> None:
    """Hocquet (2021), table 4.2: two blocks of rank 32 and 1,000 epochs, here in one batch each."""
    import torch

    torch.set_num_threads(threads)
    half, nn = vectors.shape[1] // 2, torch.nn
    layers = nn.ModuleList(
        nn.Sequential(nn.Linear(half, 32), nn.Tanh(), nn.Linear(32, half)) for _ in range(4)
    )
    optimizer = torch.optim.Adam(layers.parameters(), 2e-3, weight_decay=2e-4)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=30)
    for _ in range(1000):
        a, b = torch.from_numpy(vectors).chunk(2, dim=1)
        for layer in layers:
            a, b = b, a + layer(b)
        loss = (a.square().sum() + b.square().sum()) / len(a)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step(loss.item())
