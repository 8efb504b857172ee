"""The stock's TensorRT, mmdeploy and BEVFormer operators, against NumPy and ONNX Runtime."""

import re

import numpy as np
import pytest

import stock_references as references
from node_models import NodeModel
from small_models import refusal
from trial import integers, normal

F, I32, I64 = np.float32, np.int32, np.int64


def uniform(low, high, *shape, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(F)


def expect(model, got, want, tolerance=2e-5):
    """`want` has an array for each output, in order."""
    model.assert_close(got, dict(zip(model.labels, want, strict=True)), tolerance)


def agree_with_standard(tenon, device, model, standard, arrays):
    want = standard.by_onnx_runtime(arrays).values()
    expect(model, model.build(tenon, device)(arrays), want)


def twins(folder, ports):
    (folder / "standard").mkdir()
    return NodeModel(folder, ports), NodeModel(folder / "standard", ports)


def candidates(batch, rows, classes, boxes_each=1, scale=1):
    """Crowded boxes, and scores with many ties."""
    centres = uniform(0.1, 0.9, batch, rows, boxes_each, 2)
    reach = uniform(0.05, 0.3, batch, rows, boxes_each, 2, seed=1)
    boxes = np.concatenate([centres - reach, centres + reach], -1) * scale
    return {"boxes": boxes, "scores": (integers(0, 33, batch, rows, classes) / 32).astype(F)}


CANDIDATES = {"boxes": (F, ["b", "n", "each", 4]), "scores": (F, ["b", "n", 3])}
CROWDS = [(2, 60, 3), (1, 45, 3, 3), (2, 0, 3), (0, 5, 3)]


def test_efficient_nms(tenon, device, tmp_path):
    model = NodeModel(tmp_path, CANDIDATES)
    settings = [
        (0.5, 0.4, 30, -1, 0),
        (0.25, 0.6, 7, 1, 0),
        (0.75, 0.3, 20, -1, 1),
        (2, 1, 3, 0, 0),
    ]
    names = ["score_threshold", "iou_threshold", "max_output_boxes", "background_class"]
    for each in settings:
        attributes = dict(zip([*names, "class_agnostic"], each, strict=True))
        model.add("TRT::EfficientNMS_TRT", *CANDIDATES, outputs=4, plugin_version="1", **attributes)
    run = model.build(tenon, device)

    def detected(arrays, least, limit, most, background, agnostic):
        *found, classes, _ = references.detections(
            *arrays.values(),
            most,
            lambda score, c: score >= least and c != background,
            lambda a, b: references.overlap(a, b) >= limit,
            agnostic=agnostic,
        )
        return *found, np.maximum(classes, 0)

    for crowd in CROWDS:
        arrays = candidates(*crowd)
        expect(model, run(arrays), [y for each in settings for y in detected(arrays, *each)])


def test_efficient_nms_decodes_boxes_and_logits(tenon, device, tmp_path):
    model = NodeModel(tmp_path, {"codes": (F, ["b", 50, 4]), "logits": (F, ["b", 50, 3])})
    codes, logits = normal(2, 50, 4) / 4, normal(2, 50, 3) * 2
    anchors = uniform(0.3, 0.7, 1, 50, 4)
    common = {"outputs": 4, "max_output_boxes": 40, "score_activation": 1, "score_threshold": 0.6}
    model.add("EfficientNMS_TRT", "codes", "logits", anchors, box_coding=1, **common)
    centres = anchors[..., :2] + codes[..., :2] * anchors[..., 2:]
    reach = np.exp(codes[..., 2:]) * anchors[..., 2:] / 2
    *found, classes, _ = references.detections(
        np.concatenate([centres - reach, centres + reach], -1)[:, :, None],
        1 / (1 + np.exp(-logits)),
        40,
        lambda score, _: score >= 0.6,
        lambda a, b: references.overlap(a, b) >= 0.5,
    )
    got = model.build(tenon, device)({"codes": codes, "logits": logits})
    expect(model, got, [*found, np.maximum(classes, 0)])


def test_no_candidate_is_dropped_unseen(tenon, device, tmp_path):
    """TensorRT looks at the best 5,000 alone, and here those are all one box."""
    model = NodeModel(tmp_path, {"boxes": (F, [1, 20000, 4]), "scores": (F, [1, 20000, 1])})
    model.add("EfficientNMS_TRT", "boxes", "scores", outputs=4, score_threshold=0.0)
    boxes = np.tile(F([0, 0, 1, 1]), (1, 20000, 1))
    boxes[0, -1] += 5
    scores = np.linspace(1, 0.1, 20000, dtype=F).reshape(1, -1, 1)
    got = model.build(tenon, device)({"boxes": boxes, "scores": scores})
    assert got["y0_0"].tolist() == [[2]]
    assert got["y0_1"][0, :3].tolist() == [[0, 0, 1, 1], [5, 5, 6, 6], [0, 0, 0, 0]]


@pytest.mark.parametrize(("normalized", "caffe"), [(1, 1), (0, 1), (0, 0)])
def test_batched_nms(tenon, device, tmp_path, normalized, caffe):
    model = NodeModel(tmp_path, CANDIDATES)
    attributes = {
        "shareLocation": 1,
        "backgroundLabelId": 0,
        "numClasses": 3,
        "topK": 25,
        "keepTopK": 20,
        "scoreThreshold": 0.25,
        "iouThreshold": 0.3,
        "isNormalized": normalized,
        "clipBoxes": normalized,
        "scoreBits": 16,
        "caffeSemantics": caffe,
    }
    model.add("BatchedNMS_TRT", *CANDIDATES, outputs=4, **attributes)
    model.add("BatchedNMSDynamic_TRT", *CANDIDATES, outputs=4, **attributes)
    run = model.build(tenon, device)
    pixel = 1 - normalized
    for crowd in [(2, 60, 3), (1, 0, 3)]:
        arrays = candidates(*crowd, scale=1 + 9 * pixel)
        counts, boxes, scores, classes, _ = references.detections(
            *arrays.values(),
            20,
            lambda score, c: score > 0.25 and c != 0,
            lambda a, b: references.overlap(a, b, pixel, pixel * caffe) > 0.3,
            per_class=25,
        )
        boxes = boxes.clip(0, 1) if normalized else boxes
        expect(model, run(arrays), [counts, boxes, scores, classes.astype(F)] * 2)
    assert "shareLocation" in run(candidates(1, 5, 3, 3), status=2)


def test_mmdeploy_nms(tenon, device, tmp_path):
    model = NodeModel(tmp_path, CANDIDATES)
    attributes = {"num_classes": 3, "background_label_id": -1, "topk": 12, "keep_topk": 25}
    attributes |= {"iou_threshold": 0.4, "score_threshold": 0.5, "is_normalized": 0}
    model.add(
        "mmdeploy::TRTBatchedNMS",
        *CANDIDATES,
        outputs=3,
        clip_boxes=0,
        return_index=1,
        **attributes,
    )
    run = model.build(tenon, device)
    for crowd in CROWDS:
        arrays = candidates(*crowd, scale=100)
        _, boxes, scores, classes, rows = references.detections(
            *arrays.values(),
            25,
            lambda score, _: score > 0.5,
            lambda a, b: references.overlap(a, b) > 0.4,
            per_class=12,
        )
        if arrays["boxes"].shape[2] > 1:
            rows = np.where(rows < 0, rows, rows + classes * crowd[1])
        expect(model, run(arrays), [np.dstack([boxes, scores]), classes, rows])


def test_the_helpers_of_detectors(tenon, device, tmp_path):
    ports = {"x": (F, ["b", 6, 4]), "at": (I32, ["b", "k"]), "h": (F, ["h"]), "w": (F, ["w"])}
    model = NodeModel(tmp_path, ports)
    anchors = normal(3, 4)
    model.add("mmdeploy::GatherTopk", "x", "at")
    model.add("mmdeploy::GridPriorsTRT", anchors, "h", "w", stride_h=8, stride_w=4)
    run = model.build(tenon, device)
    for k, h, w in [(3, 2, 5), (0, 0, 1)]:
        x, at = normal(2, 6, 4), integers(0, 6, 2, k).astype(I32)
        shifts = F([[4 * j, 8 * i] * 2 for i, j in np.ndindex(h, w)]).reshape(-1, 1, 4)
        want = [np.take_along_axis(x, at[..., None], 1), (shifts + anchors).reshape(-1, 4)]
        expect(model, run({"x": x, "at": at, "h": normal(h), "w": normal(w)}), want)


def regions(count):
    """Some reach past the image, and the first is smaller than a pixel."""
    corners = uniform(-6, 50, count, 2)
    sizes = 2 ** uniform(1, 6, count, 1, seed=1) * uniform(0.7, 1.3, count, 2, seed=2)
    sizes[:1] = 0.3
    return np.hstack([integers(0, 2, count, 1), corners, corners + sizes]).astype(F)


def test_nvidia_roi_align(tenon, device, tmp_path):
    ports = {"x": (F, [2, 3, 16, 14]), "boxes": (F, ["r", 4]), "images": (I32, ["r"])}
    model, standard = twins(tmp_path, ports)
    standard.opset = 21  # ONNX Runtime has no later RoiAlign.
    given = regions(9)
    images = given[:, 0].astype(I64)
    common = {"output_height": 2, "output_width": 3, "spatial_scale": 0.25}
    for mode, shifts, ratio in [(1, 1, 0), (0, 1, 2), (1, 0, 2)]:
        common["sampling_ratio"] = ratio
        own = {"mode": mode, "coordinate_transformation_mode": shifts, "plugin_version": "2"}
        model.add("ROIAlign_TRT", *ports, **own, **common)
        named = {
            "mode": ["max", "avg"][mode],
            "coordinate_transformation_mode": ["output_half_pixel", "half_pixel"][shifts],
        }
        standard.add("RoiAlign", "x", "boxes", images, **named, **common)
    arrays = {"x": normal(2, 3, 16, 14), "boxes": given[:, 1:], "images": images.astype(I32)}
    agree_with_standard(tenon, device, model, standard, arrays)


@pytest.mark.parametrize("channels", [3, 4, 16])
def test_mmcv_roi_align(tenon, device, tmp_path, channels):
    maps = {f"x{i}": normal(2, channels, 16 >> i, 20 >> i, seed=i) for i in range(3)}
    ports = {name: (F, ["b", channels, f"h{name}", f"w{name}"]) for name in maps}
    model = NodeModel(tmp_path, {"rois": (F, ["r", 5]), **ports})
    variants = [(0, 1, "avg", -1.0), (2, 0, "avg", 1.5), (2, 1, "max", -1.0), (0, 0, "max", 0.5)]
    for ratio, aligned, mode, factor in variants:
        common = {
            "output_height": 2,
            "output_width": 3,
            "sampling_ratio": ratio,
            "aligned": aligned,
        }
        model.add("mmcv::MMCVRoiAlign", "x0", "rois", spatial_scale=0.25, mode=mode, **common)
        common |= {"featmap_strides": [4.0, 8.0, 16.0], "finest_scale": 8}
        own = {"pool_mode": int(mode == "avg"), "roi_scale_factor": factor}
        model.add("mmdeploy::MMCVMultiLevelRoiAlign", "rois", *maps, **own, **common)
    run = model.build(tenon, device)
    for count in (12, 0):
        rois, want = regions(count), []
        for ratio, aligned, mode, factor in variants:
            options = (2, 3), ratio, aligned, {"avg": np.mean, "max": np.max}[mode]
            pyramid = list(maps.values())
            want += [
                references.multi_level_roi_align(rois, pyramid[:1], [4], 8, -1, *options),
                references.multi_level_roi_align(rois, pyramid, [4, 8, 16], 8, factor, *options),
            ]
        expect(model, run({"rois": rois, **maps}), want)
    assert run({"rois": F([[2, 0, 0, 4, 4]]), **maps}, status=2)


def test_grid_sampling_and_resizing(tenon, device, tmp_path):
    model, standard = twins(tmp_path, {"x": (F, ["b", 3, "h", 6]), "grid": (F, ["b", 4, 5, 2])})
    grid = uniform(-1.3, 1.3, 2, 4, 5, 2)
    for mode, padding, aligns in [(0, 0, 0), (1, 1, 1), (2, 2, 0)]:
        own = {"interpolation_mode": mode, "padding_mode": padding, "align_corners": aligns}
        model.add("mmdeploy::grid_sampler", "x", "grid", **own)
        model.add("GridSampler2DTRT", "x", grid.transpose(0, 3, 1, 2) * 10, **own)
        named = {
            "mode": ["linear", "nearest", "cubic"][mode],
            "padding_mode": ["zeros", "border", "reflection"][padding],
        }
        for _ in range(2):
            standard.add("GridSample", "x", "grid", align_corners=aligns, **named)
    for aligns, named in enumerate(["half_pixel", "align_corners"]):
        model.add(
            "mmdeploy::TRTBicubicInterpolate", "x", scale_factor=[2.0, 3.0], align_corners=aligns
        )
        scales = F([1, 1, 2, 3])
        standard.add("Resize", "x", "", scales, mode="cubic", coordinate_transformation_mode=named)
    agree_with_standard(tenon, device, model, standard, {"x": normal(2, 3, 7, 6), "grid": grid})


def test_norms(tenon, device, tmp_path):
    model, standard = twins(tmp_path, {"x": (F, ["b", 6, "h", 5])})
    gain, offset = normal(6), normal(6, seed=1)
    model.add("GroupNormalizationPlugin", "x", gain, offset, num_groups=3, eps=0.01)
    standard.add("GroupNormalization", "x", gain, offset, num_groups=3, epsilon=0.01)
    model.add("mmdeploy::TRTInstanceNormalization", "x", gain, offset, epsilon=0.01)
    plain = standard.add("InstanceNormalization", "x", gain, offset, epsilon=0.01)
    own = {"scales": gain.tolist(), "bias": offset.tolist(), "relu": 1, "alpha": 0.2}
    model.add("InstanceNormalization_TRT", "x", epsilon=0.01, **own)
    standard.add("LeakyRelu", plain, alpha=0.2)
    agree_with_standard(tenon, device, model, standard, {"x": normal(2, 6, 4, 5)})


def test_deformable_convolution(tenon, device, tmp_path):
    ports = {"x": (F, ["b", 8, 7, 6]), "at": (F, ["b", 48, 4, 4]), "mask": (F, ["b", 24, 4, 4])}
    model = NodeModel(tmp_path, ports)
    weights, bias = normal(6, 4, 3, 2) / 4, normal(6)
    window = {"stride": [2, 1], "padding": [1, 0], "dilation": [1, 2]}
    groups = {"groups": 2, "deform_groups": 4}
    model.add("ModulatedDeformConv2d", *ports, weights, bias, group=2, deformable_group=4, **window)
    model.add("mmdeploy::MMCVModulatedDeformConv2d", *ports, weights, **groups, **window)
    sides = window | {"padding": [1, 1, 0, 0]}
    model.add("mmdeploy::MMCVDeformConv2d", "x", "at", weights, **groups, **sides)
    run = model.build(tenon, device)
    for b in (2, 0):
        x, at, mask = normal(b, 8, 7, 6), normal(b, 48, 4, 4) * 2, uniform(0, 1, b, 24, 4, 4)
        masked, plain = (
            references.deformable_convolution(x, at, m, weights, **window, offset_groups=4)
            for m in (mask, np.ones_like(mask))
        )
        got = run({"x": x, "at": at, "mask": mask})
        expect(model, got, [masked + bias[:, None, None], masked, plain])


LEVELS = np.array([[4, 5], [2, 3], [1, 1]])
STARTS = np.array([0, 20, 26])


def attention_model(folder, channels):
    ports = {
        "values": (F, ["b", 27, 2, channels]),
        "shapes": (I32, [3, 2]),
        "places": (F, ["b", "q", 2, 3, 4, 2]),
        "weights": (F, ["b", "q", 2, 3, 4]),
    }
    model = NodeModel(folder, ports)
    return model, ["shapes", STARTS.astype(I32), "places", "weights"]


def attention_inputs(batch, queries, channels):
    return {
        "values": normal(batch, 27, 2, channels),
        "shapes": LEVELS.astype(I32),
        "places": uniform(-0.3, 1.3, batch, queries, 2, 3, 4, 2),
        "weights": uniform(0, 0.2, batch, queries, 2, 3, 4),
    }


@pytest.mark.parametrize("channels", [3, 12, 32])
def test_deformable_attention(tenon, device, tmp_path, channels):
    model, rest = attention_model(tmp_path, channels)
    model.add("MultiscaleDeformableAttnPlugin_TRT", "values", *rest)
    model.add("mmdeploy::MMCVMultiScaleDeformableAttention", "values", *rest, im2col_step=64)
    run = model.build(tenon, device)
    for batch, queries in [(2, 5), (1, 0)]:
        arrays = attention_inputs(batch, queries, channels)
        want = references.deformable_attention(*arrays.values())
        expect(model, run(arrays), [want, want.reshape(batch, queries, 2 * channels)])
    beyond = attention_inputs(1, 1, channels) | {"shapes": LEVELS.astype(I32) + 1}
    # Both nodes meet the fault, and a GPU may run them side by side.
    assert re.search(r'node "y[01]_0": .* input data invalid', run(beyond, status=2))


def test_coordinates_stay_float32_beside_halves(tenon, device, tmp_path):
    """Float16 has 1,024 steps between 0.5 and 1, and this map has twice as many pixels there."""
    model = NodeModel(tmp_path, {"x": (F, [1, 4096, 1, 8]), "places": (F, [1, 50, 1, 1, 1, 2])})
    shapes, weights, mixing = np.array([[1, 4096]]), np.ones((1, 50, 1, 1, 1), F), normal(8, 8) / 3
    values = model.add("MatMul", "x", mixing)
    model.add("MultiscaleDeformableAttnPlugin_TRT", values, shapes, [0], "places", weights)
    x, places = normal(1, 4096, 1, 8), uniform(0.5, 1, 1, 50, 1, 1, 1, 2)
    got = model.build(tenon, device, "--precision", "fp16")({"x": x, "places": places})
    want = references.deformable_attention(x @ mixing, shapes, places, weights)
    expect(model, got, [x @ mixing, want], 1e-2)


def test_bevformer_attention(tenon, device, tmp_path):
    model = NodeModel(tmp_path, {"values": (F, ["b", 27, 2, 8])})
    values, centres = normal(2, 27, 2, 8), uniform(0, 1, 2, 5, 1, 4)
    offsets, logits = normal(2, 5, 2, 24), normal(2, 5, 2, 12)
    model.add("MultiScaleDeformableAttnTRT", "values", LEVELS, centres, offsets, logits)
    steps = offsets.reshape(2, 5, 2, 3, 4, 2) / LEVELS[:, None, ::-1]
    places = np.tile(centres.reshape(2, 5, 1, 1, 2, 2), (2, 1)) + steps
    weights = (np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)).reshape(2, 5, 2, 3, 4)
    want = references.deformable_attention(values, LEVELS, places, weights)
    expect(model, model.build(tenon, device)({"values": values}), [want])


LIMITS, STEPS = [0.0, -2.0, -1.0, 3.0, 2.0, 1.0], [0.5, 0.8, 2.0]


@pytest.mark.parametrize("values", [4, 5])
def test_pillars_are_made_and_scattered(tenon, device, tmp_path, values):
    model = NodeModel(tmp_path, {"points": (F, ["b", "n", values]), "counts": (I32, ["b"])})
    sizes = {"max_voxels": 20, "max_num_points_per_voxel": 3, "voxel_feature_num": values + 6}
    ground = {"point_cloud_range": LIMITS, "voxel_size": STEPS}
    voxels = model.add("VoxelGeneratorPlugin", "points", "counts", outputs=3, **sizes, **ground)
    features = model.add("ReduceMax", voxels, [2], keepdims=0)
    model.add("PillarScatterPlugin", features, "y0_1", "y0_2", dense_shape=[5, 6])
    run = model.build(tenon, device)
    for counts, room in [([400, 30, 0], 400), ([7], 9), ([0], 0)]:
        points = uniform(-1.2, 1.2, len(counts), room, values) * F([2, 2, *[1] * (values - 2)])
        points[..., 0] += 1.5
        made = references.pillars(points, counts, LIMITS, STEPS, 20, 3)
        dense = references.scattered(made[0].max(2), *made[1:], (5, 6))
        expect(
            model, run({"points": points, "counts": I32(counts)}), [*made, made[0].max(2), dense]
        )


def test_scatter_as_cuda_pointpillars_exports_it(tenon, device, tmp_path):
    model = NodeModel(tmp_path, {"x": (F, [4, 3]), "cells": (I32, [4, 4]), "count": (I32, [1])})
    shape = model.tensor([5, 6])
    model.add("PPScatterPlugin", "x", "cells", "count", dense_shape=model.weights[int(shape[1:])])
    run = model.build(tenon, device)
    x, cells = normal(4, 3), I32([[0, 0, 4, 5], [0, 0, 0, 1], [0, 0, 2, 2], [0, 0, 0, 6]])
    want = references.scattered(x[None], cells[None], [3], (5, 6))
    expect(model, run({"x": x, "cells": cells, "count": I32([3])}), [want])
    assert "out of range" in run({"x": x, "cells": cells, "count": I32([4])}, status=2)


def test_decoding_boxes(tenon, device, tmp_path):
    widths = {"classes": 8, "codes": 28, "directions": 8}
    model = NodeModel(tmp_path, {name: (F, ["b", "h", 5, n]) for name, n in widths.items()})
    anchors = [3.9, 1.6, 1.5, 0, 3.9, 1.6, 1.5, 1.57, 0.8, 0.6, 1.7, 0, 0.8, 0.6, 1.7, 1.57]
    bottoms = [-1.78, -0.6]
    attributes = {"anchors": F(anchors).tolist(), "anchor_bottom_height": bottoms}
    attributes |= {"dir_offset": 0.785, "dir_limit_offset": 0.0, "num_dir_bins": 2}
    attributes |= {"point_cloud_range": LIMITS, "score_thresh": 0.7}
    model.add("DecodeBbox3DPlugin", *widths, outputs=2, **attributes)
    run = model.build(tenon, device)
    for batch, height, shift in [(2, 4, 0), (1, 2, -9)]:
        arrays = {name: normal(batch, height, 5, n, seed=len(name)) for name, n in widths.items()}
        arrays["classes"] += shift
        want = references.decoded(*arrays.values(), LIMITS, anchors, bottoms, 0.785, 0.7)
        expect(model, run(arrays), want)


@pytest.mark.parametrize("channels", [5, 16])
def test_bev_pooling(tenon, device, tmp_path, channels):
    ports = {"depth": (F, [2, 3, 4, 5]), "features": (F, [2, 4, 5, channels])}
    ports |= dict.fromkeys(["of_depth", "of_feature", "cells"], (I32, ["points"]))
    ports |= dict.fromkeys(["starts", "lengths"], (I32, ["intervals"]))
    model = NodeModel(tmp_path, ports)
    model.add("BEVPoolV2TRT", *ports, out_height=6, out_width=7)
    run = model.build(tenon, device)
    depth, features = uniform(0, 1, 2, 3, 4, 5), normal(2, 4, 5, channels)
    for count in (0, 60):
        of_depth, of_feature = integers(0, 120, count), integers(0, 40, count, seed=1)
        cells = np.sort(integers(0, 42, count))
        _, starts, lengths = np.unique(cells, return_index=True, return_counts=True)
        indices = [I32(each) for each in (of_depth, of_feature, cells, starts, lengths)]
        arrays = dict(zip(ports, [depth, features, *indices], strict=True))
        want = np.zeros((42, channels), F)
        np.add.at(
            want, cells, depth.reshape(-1, 1)[of_depth] * features.reshape(40, -1)[of_feature]
        )
        expect(model, run(arrays), [want.reshape(1, 6, 7, channels)])
    assert "y0_0" in run(arrays | {"of_depth": I32(of_depth + 120)}, status=2)


@pytest.mark.parametrize(
    ("op", "attributes", "words"),
    [
        ("EfficientNMS_TRT", {"soft": 1}, 'attribute "soft" is not supported'),
        ("EfficientNMS_TRT", {"box_coding": 2}, 'attribute "box_coding" must be 0 or 1'),
        ("EfficientNMS_TRT", {"plugin_version": "7"}, "version 7"),
        ("TRTBatchedNMS", {"num_classes": 5}, 'attribute "num_classes"'),
        ("EfficientNMS_TR", {}, "similar names: EfficientNMS_TRT"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tenon, tmp_path, op, attributes, words):
    model = NodeModel(tmp_path, {"boxes": (F, [1, 9, 4]), "scores": (F, [1, 9, 3])})
    model.add(op, "boxes", "scores", **attributes)
    assert words in refusal(tenon, "build", model.save(), "-o", tmp_path / "model.tenon")
