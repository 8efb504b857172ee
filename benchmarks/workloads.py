"""The benchmark workloads: public architectures with seeded random weights.

    python workloads.py FOLDER WORKLOAD...

writes FOLDER/WORKLOAD.onnx, and its inputs and PyTorch's float32 outputs as WORKLOAD.inputs.npz and
WORKLOAD.outputs.npz. PyTorch is imported only to make a model, so reading the table is cheap.
"""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harness import call, progress

if TYPE_CHECKING:
    from torch import Tensor, nn


class Workload(NamedTuple):
    model: str
    batch: int
    size: int  # an image's side, or a sequence's length
    limit_ms: float  # what an H100 could do at best; docs/performance.md says how it is reckoned


WORKLOADS = {
    "resnet50-b1": Workload("resnet50", 1, 224, 0.046),
    "resnet50-b8": Workload("resnet50", 8, 224, 0.082),
    "resnet50-b64": Workload("resnet50", 64, 224, 0.66),
    "resnet50-b8-512": Workload("resnet50", 8, 512, 0.43),
    "resnet50mish-b1": Workload("resnet50mish", 1, 224, 0.046),
    "resnet50mish-b64": Workload("resnet50mish", 64, 224, 0.66),
    "resnet50hardswish-b1": Workload("resnet50hardswish", 1, 224, 0.046),
    "resnet50hardswish-b64": Workload("resnet50hardswish", 64, 224, 0.66),
    "mobilenetv3-b1": Workload("mobilenetv3", 1, 224, 0.046),
    "mobilenetv3-b64": Workload("mobilenetv3", 64, 224, 0.046),
    "bert-b1": Workload("bert", 1, 128, 0.057),
    "bert-b32": Workload("bert", 32, 128, 0.9),
    "vit-b1": Workload("vit", 1, 224, 0.057),
    "vit-b32": Workload("vit", 32, 224, 1.41),
}


@dataclass(frozen=True)
class Export:
    """The files of one exported workload. The outputs are written last."""

    folder: Path
    name: str

    @property
    def model(self) -> Path:
        return self.folder / f"{self.name}.onnx"

    @property
    def inputs(self) -> Path:
        return self.folder / f"{self.name}.inputs.npz"

    @property
    def outputs(self) -> Path:
        return self.folder / f"{self.name}.outputs.npz"

    @property
    def engine(self) -> Path:
        return self.folder / f"{self.name}.tenon"

    def ensure(self, threads: int) -> None:
        """Exports in a process of its own that sees no GPU, unless the files are there."""
        if not all(path.exists() for path in (self.model, self.inputs, self.outputs)):
            env = os.environ | {"OMP_NUM_THREADS": str(threads), "CUDA_VISIBLE_DEVICES": ""}
            call(sys.executable, __file__, self.folder, self.name, env=env)
            progress(f"{self.name}: exported")


def add_workload_options(parser: argparse.ArgumentParser, default: list[str]) -> None:
    def known(name: str) -> str:
        if name not in WORKLOADS:
            raise argparse.ArgumentTypeError(f"{name} is none of {' '.join(WORKLOADS)}")
        return name

    parser.add_argument(
        "workloads", nargs="*", type=known, default=default, help=f"default: {' '.join(default)}"
    )
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep exported models there, and reuse them"
    )


def make_bert() -> nn.Module:
    import torch
    import transformers

    class Bert(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            config = transformers.BertConfig()
            self.encoder = transformers.BertModel(config, add_pooling_layer=False)

        def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
            outputs = self.encoder(input_ids=input_ids, attention_mask=attention_mask)
            return outputs.last_hidden_state

    return Bert()


def replace_relu(module: nn.Module, activation: type[nn.Module]) -> None:
    import torch

    for name, child in module.named_children():
        if isinstance(child, torch.nn.ReLU):
            setattr(module, name, activation())
        else:
            replace_relu(child, activation)


def make_convolutional(kind: str) -> nn.Module:
    import torch
    import torchvision

    models = torchvision.models
    model = models.mobilenet_v3_large() if kind == "mobilenetv3" else models.resnet50()
    activations = {"resnet50mish": torch.nn.Mish, "resnet50hardswish": torch.nn.Hardswish}
    if kind in activations:
        replace_relu(model, activations[kind])
    # Batch norms get real statistics, so that activations neither vanish nor overflow.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model.train()(torch.randn(4, 3, 224, 224))
    return model


def make(name: str) -> tuple[nn.Module, dict[str, Tensor]]:
    """Gives the model and its inputs, in float32 on the CPU."""
    import torch

    kind, batch, size, _ = WORKLOADS[name]
    torch.manual_seed(0)
    if kind == "bert":
        ids = torch.randint(0, 30000, (batch, size))
        mask = torch.ones_like(ids)
        mask[:, -8:] = 0
        return make_bert().eval(), {"input_ids": ids, "attention_mask": mask}
    if kind == "vit":
        import timm

        model = timm.create_model("vit_base_patch16_224")
    else:
        model = make_convolutional(kind)
    return model.eval(), {"input": torch.randn(batch, 3, size, size)}


def write_onnx(
    model: nn.Module,
    inputs: dict[str, Tensor],
    path: Path,
    axes: dict[str, dict[int, str]] | None = None,
) -> None:
    """`axes` names the dynamic ones, by input or output."""
    import torch

    with warnings.catch_warnings(action="ignore"):  # The tracer warns of every static size.
        torch.onnx.export(
            model,
            tuple(inputs.values()),
            str(path),
            input_names=list(inputs),
            output_names=["output"],
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )


def export(files: Export) -> None:
    import torch

    model, inputs = make(files.name)
    files.folder.mkdir(parents=True, exist_ok=True)
    files.outputs.unlink(missing_ok=True)
    write_onnx(model, inputs, files.model)
    np.savez(files.inputs, **{name: value.numpy() for name, value in inputs.items()})
    with torch.no_grad():
        np.savez(files.outputs, output=model(*inputs.values()).numpy())


if __name__ == "__main__":
    if len(sys.argv) < 3 or not set(sys.argv[2:]) <= set(WORKLOADS):
        sys.exit(f"{__doc__}\nWorkloads: {' '.join(WORKLOADS)}")
    for workload in sys.argv[2:]:
        export(Export(Path(sys.argv[1]), workload))
