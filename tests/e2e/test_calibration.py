"""`tenon calibrate`: its methods, the forms of its data, its caches, and `verify --labels`."""

import json
import struct

import numpy as np
import onnx
import pytest

from cases import relative_error
from compared import floats
from quantized import WEIGHTS, classifier, precisions, run, samples
from small_models import refusal, save_model, save_npz
from surgery import outputs_of

Image = pytest.importorskip("PIL.Image")

PRODUCT = "(float[batch,64] x) => (float[batch,8] y) { y = MatMul(x, w) }"
IDENTITY = "(float[1,3,16,20] x) => (float[1,960] y) { y = Flatten(x) }"


@pytest.fixture
def calibrate(tenon, tmp_path):
    def ranges(model, data, *flags):
        cache = tmp_path / "m.cache"
        ranges.said = tenon("calibrate", model, "--data", data, "-o", cache, "--device=cpu", *flags)
        return json.loads(cache.read_text())["tensors"]

    return ranges


@pytest.fixture
def product(tmp_path):
    return save_model(tmp_path / "product.onnx", PRODUCT, {"w": floats(64, 8)})


def test_each_method_finds_its_threshold(calibrate, product, tmp_path):
    x = np.random.default_rng(0).laplace(size=(4000, 64)).astype(np.float32)
    np.save(data := tmp_path / "x.npy", x)
    peak = np.abs(x).max()
    assert np.float32(calibrate(product, data, "--method", "minmax")["x"]["threshold"]) == peak
    found = calibrate(product, data, "--percentile", 99)["x"]
    assert found["threshold"] == pytest.approx(np.percentile(np.abs(x), 99), abs=peak / 1000)
    np.testing.assert_allclose(found["channels"]["means"], x.mean(0), atol=1e-5)

    def rounding_error(threshold):
        return relative_error(
            np.clip(np.round(x / threshold * 127), -127, 127) * threshold / 127, x
        )

    threshold = calibrate(product, data)["x"]["threshold"]
    assert found["threshold"] < threshold < peak
    assert rounding_error(threshold) <= rounding_error(peak) * 1.02


def test_both_devices_measure_what_onnx_runtime_computes(tenon, device, tmp_path):
    model, data = classifier(tmp_path / "m.onnx"), samples(tmp_path / "data.npz")
    tenon("calibrate", model, "--data", data, "-o", cache := tmp_path / "c", "--device", device)
    peak = np.abs(outputs_of(model, **np.load(data))["y"]).max()
    assert json.loads(cache.read_text())["tensors"]["y"]["peak"] == pytest.approx(peak, 1e-4)


def test_a_folder_of_batches_may_vary_in_shape(calibrate, tmp_path):
    (folder := tmp_path / "data" / "deeper").mkdir(parents=True)
    sizes = [(1, 8), (3, 15), (2, 9)]
    batches = [np.load(samples(folder / f"{n}.npz", n, side))["x"] for n, side in sizes]
    (folder / "notes.txt").write_text("no data")
    found = calibrate(classifier(tmp_path / "m.onnx"), folder.parent)
    assert np.float32(found["x"]["peak"]) == max(np.abs(batch).max() for batch in batches)
    assert "6 samples" in calibrate.said.stdout
    assert "notes.txt" in calibrate.said.stderr


@pytest.mark.parametrize("shape", [(8, 3, 4, 4), (7, 3, 4, 4), (2, 4, 3, 4, 4)])
def test_samples_are_regrouped_for_a_fixed_batch(calibrate, tmp_path, shape):
    model = save_model(
        tmp_path / "m.onnx", "(float[4,3,4,4] x) => (float[4,3,4,4] y) { y = Neg(x) }"
    )
    (x := floats(*shape)).flat[-1] = 99
    assert calibrate(model, save_npz(tmp_path / "x.npz", {"x": x}))["y"]["peak"] == 99


def test_an_all_zero_tensor_calibrates(tenon, product, tmp_path):
    data, engine = (
        save_npz(tmp_path / "x.npz", {"x": np.zeros((4, 64), np.float32)}),
        tmp_path / "e",
    )
    tenon("build", product, "-o", engine, "--precision", "int8", "--calibration-data", data)
    assert precisions(tenon, engine) == {"y": "int8"}
    x = np.clip(floats(3, 64), -1, 1)
    assert relative_error(run(tenon, engine, x=x)["y"], x @ floats(64, 8)) < 0.02


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": floats(4, 63)}, "fixes axis 1 at 64"),
        ({"x": floats(64)}, "rank"),
        ({"x": np.full((4, 64), np.nan, np.float32)}, "NaN"),
        ({"x": np.zeros((4, 64))}, "float64"),
        ({"x": floats(0, 64)}, "no sample"),
        ({"z": floats(4, 64)}, 'no input named "z"'),
        (None, "is empty"),
    ],
)
def test_bad_data(tenon, product, tmp_path, arrays, cause):
    (folder := tmp_path / "data").mkdir()
    if arrays:
        save_npz(folder / "batch.npz", arrays)
    assert cause in refusal(tenon, "calibrate", product, "--data", folder, "-o", tmp_path / "c")


def test_a_cache_gives_the_same_engine_and_knows_its_model(tenon, tmp_path):
    model, cache = classifier(tmp_path / "m.onnx"), tmp_path / "m.cache"
    flags = ["--precision", "int8", "--calibration-cache", cache, "--device", "cpu"]
    first, second = tmp_path / "first.tenon", tmp_path / "second.tenon"
    tenon("build", model, "-o", first, *flags, "--calibration-data", samples(tmp_path / "d.npz"))
    tenon("build", model, "-o", second, *flags)
    assert first.read_bytes() == second.read_bytes()

    retrained = classifier(tmp_path / "other.onnx", b1=WEIGHTS["b1"] * 2)
    assert "other weights" in refusal(tenon, "inspect", retrained, *flags)
    tenon("surgeon", "inputs", model, "--rename", "x=image", "-o", retrained)
    assert 'no tensor "x"' in refusal(tenon, "inspect", retrained, *flags)
    good = cache.read_text()
    for text, cause in [
        (good[: len(good) // 2], "cut short"),
        (good.replace('"version": 1', '"version": 9'), "version 9"),
        (good.replace('"peak":', '"peak":-', 1), "damaged"),
        ("", "empty"),
    ]:
        cache.write_text(text)
        assert cause in refusal(tenon, "inspect", model, *flags)


def test_tensorrts_cache_is_written_and_read(tenon, tenon_exec, tmp_path):
    model, data = classifier(tmp_path / "m.onnx"), samples(tmp_path / "d.npz")
    cache, engine = tmp_path / "m.cache", tmp_path / "m.tenon"
    tenon(
        "calibrate",
        model,
        "--data",
        data,
        "-o",
        cache,
        "--method=minmax",
        "--tensorrt-version=8601",
    )
    header, *lines = cache.read_text().splitlines()
    assert header == "TRT-8601-MinMaxCalibration"
    (scale,) = struct.unpack(">f", bytes.fromhex(dict(line.split(": ") for line in lines)["x"]))
    assert scale * 127 == pytest.approx(np.abs(np.load(data)["x"]).max())

    foreign = ["TRT-8XXX-EntropyCalibration2 ", "(Unnamed Layer* 4) [Shuffle]_output: 3c008912"]
    cache.write_text("\r\n".join([*foreign, *lines, ""]))
    tenon_exec(
        f"--onnx={model}",
        "--int8",
        "--fp16",
        f"--calib={cache}",
        f"--saveEngine={engine}",
        "--buildOnly",
    )
    assert list(precisions(tenon, engine).values()).count("int8") == 4
    x = floats(5, 3, 12, 12)
    assert relative_error(run(tenon, engine, x=x)["y"], outputs_of(model, x=x)["y"]) < 2**-5

    flags = ["--precision", "int8", "--calibration-cache", cache]
    cache.write_text("TRT-1-x\nc: 3c008912\n")
    assert "not in int8: the calibration has no range" in tenon("inspect", model, *flags).stderr
    for text, cause in [("input:0: 3c008912", '"input:0"'), ("x: 3c0", "line 2")]:
        cache.write_text(f"TRT-1-x\n{text}")
        assert cause in refusal(tenon, "inspect", model, *flags)


def picture(height, width, seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (5, 6, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.BICUBIC)


def pixels_seen(calibrate, folder, *flags):
    """A cache holds the mean of each element that a product reads, here of one image."""
    text = IDENTITY.replace("y = Flatten(x)", "flat = Flatten(x) y = MatMul(flat, w)")
    model = save_model(
        folder.with_suffix(".onnx"), text.replace("1,960", "1,2"), {"w": floats(960, 2)}
    )
    return np.reshape(calibrate(model, folder, *flags)["flat"]["channels"]["means"], (3, 16, 20))


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("RGB", "a.JPG"),
        ("L", "a.jpeg"),
        ("CMYK", "a.jpg"),
        ("RGBA", "a.png"),
        ("P", "a.png"),
        ("LA", "a.PNG"),
    ],
)
def test_images_are_prepared_as_pillow_would(calibrate, tmp_path, mode, name):
    (folder := tmp_path / "images" / "cats").mkdir(parents=True)
    image = picture(50, 90).convert(mode)
    if "A" in mode:
        image.putalpha(100)
    image.save(folder / name)
    for stray in ("Thumbs.db", "._a.jpg", "labels.npy"):
        (folder / stray).write_text("no image")
    resized = Image.open(folder / name).convert("RGB").resize((36, 20), Image.BILINEAR)
    expected = np.asarray(resized)[2:18, 8:28].transpose(2, 0, 1)
    flags = [
        "--resize",
        20,
        "--channel-order",
        "bgr",
        "--mean",
        "1,2,3",
        "--std",
        2,
        "--pixel-max",
        255,
    ]
    levels = np.reshape([1, 2, 3], (3, 1, 1))
    np.testing.assert_allclose(
        pixels_seen(calibrate, folder.parent, *flags) * 2 + levels, expected[::-1], atol=1.01
    )


def test_images_get_imagenets_levels_and_a_broken_one_is_named(tenon, calibrate, tmp_path):
    (folder := tmp_path / "images").mkdir()
    picture(16, 20).save(folder / "a.png")
    expected = (np.asarray(picture(16, 20)) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(
        pixels_seen(calibrate, folder), expected.transpose(2, 0, 1), atol=1e-5
    )
    line = ["calibrate", folder.with_suffix(".onnx"), "--data", folder, "-o", tmp_path / "c"]
    assert "--pixel-max 255" in refusal(tenon, *line, "--mean", "104,117,123")
    assert "cannot be cropped" in refusal(tenon, *line, "--resize", 8)
    for name in ("b.jpg", "b.png"):
        picture(200, 200).save(path := folder / name)
        path.write_bytes(path.read_bytes()[:1500])
        assert f'{name}"' in refusal(tenon, *line)
        path.unlink()


def test_labels_give_top1_and_top5(tenon, tmp_path):
    text = "(float[batch,3,4,4] x) => (float[batch,8] y) { f = Flatten(x) y = MatMul(f, w) }"
    model = save_model(tmp_path / "m.onnx", text, {"w": floats(48, 8)})
    (folder := tmp_path / "images").mkdir()
    lines, classes = [], []
    for seed, place in enumerate([0, 0, 0, 1, 4, 5, 7, 0]):
        x = np.asarray(picture(4, 4, seed)).transpose(2, 0, 1).reshape(48) / 255
        order = np.argsort(-x @ floats(48, 8))
        picture(4, 4, seed).save(folder / (name := f"{order[place]}_{seed}.png"))
        lines.append(f"{name} {order[place]}\n")
        classes.append((name, order[0]))
    (listing := tmp_path / "labels.txt").write_text("".join(lines))
    line = ["verify", model, "--inputs", folder, "--mean", 0, "--shapes", "x:3x3x4x4", "--labels"]
    for labels in ("names", listing):
        report = tenon.json(*line, labels, "--against", model)
        assert (report["top1"], report["top5"], report["agreement"]) == (4 / 8, 6 / 8, 1)
        assert report["classes"] == [best for _, best in sorted(classes)]
    assert "below 60%" in tenon(*line, "names", "--min-top1", 60, status=1).stdout
    listing.write_text("1\n2\n")
    assert "2 labels for 8 samples" in refusal(tenon, *line, listing)


@pytest.mark.parametrize(
    ("names", "warns"), [("abcdefghijkl", False), (range(12), False), ([2, 10], True)]
)
def test_class_folders_count_when_empty_and_go_by_number(tenon, tmp_path, names, warns):
    text = "(float[1,3,2,2] x) => (float[1,12] y) { f = Flatten(x) y = Add(f, w) }"
    model = save_model(tmp_path / "m.onnx", text, {"w": 99 * np.eye(12, dtype=np.float32)[10]})
    folder = tmp_path / "images"
    for name in (*names, ".hidden"):
        (folder / str(name)).mkdir(parents=True)
    picture(2, 2).save(folder / ("k" if isinstance(names, str) else "10") / "a.png")
    done = tenon("verify", model, "--inputs", folder, "--labels", "folders", "--min-top1", 100)
    assert ("has 12 classes, and the data has folders for" in done.stderr) == warns
    assert ("in text order" in done.stderr) != isinstance(names, str)


def test_a_quantized_model_against_its_original_is_told_apart(tenon, tmp_path):
    model, data = classifier(tmp_path / "m.onnx"), samples(tmp_path / "x.npz", 4, 6)
    tenon("calibrate", model, "--data", data, "-o", quantized := tmp_path / "q.onnx")
    line = ["verify", quantized, "--inputs", data, "--device=cpu", "--against"]
    assert "quantized and the reference is not" in tenon(*line, model, status=1).stdout
    tenon(*line, model, "--precision", "int8")
    assert tenon.json(*line, quantized)["outputs"][0]["rtol"] == 1e-3


def test_a_cache_may_start_with_blank_lines(tenon, calibrate, product, tmp_path):
    calibrate(product, save_npz(tmp_path / "x.npz", {"x": floats(4, 64)}))
    cache = tmp_path / "m.cache"
    line = [
        "build",
        product,
        "-o",
        tmp_path / "e",
        "--precision=int8",
        "--calibration-cache",
        cache,
    ]
    for contents in (cache.read_text(), "TRT-8601-MinMaxCalibration\nx: 3c010a14\n"):
        cache.write_text(f"\r\n \n{contents}")
        tenon(*line)
    cache.write_text("\nTRT-8601-MinMaxCalibration\nx\n")
    assert "line 3 " in refusal(tenon, *line)


def test_labels_may_come_from_savetxt(tenon, product, tmp_path):
    data, labels = save_npz(tmp_path / "x.npz", {"x": floats(2, 64)}), tmp_path / "labels.txt"
    line = ["verify", product, "--inputs", data, "--labels", labels]
    np.savetxt(labels, np.argmax(floats(2, 64) @ floats(64, 8), 1), header="class")
    assert tenon.json(*line)["top1"] == 1
    for wrong in ([6.5, 1], np.eye(2)):
        np.savetxt(labels, wrong)
        assert "one whole number" in refusal(tenon, *line)


def test_labels_heed_the_allowed_folder_and_the_profile(tenon, product, tmp_path):
    data, labels = save_npz(tmp_path / "x.npz", {"x": floats(2, 64)}), tmp_path / "labels.npy"
    np.save(labels, np.argmax(floats(2, 64) @ floats(64, 8), 1))
    line = ["verify", product, "--inputs", data, "--labels", labels]
    assert "has no profile 1" in refusal(tenon, *line, "--use-profile", 1)

    (folder := tmp_path / "in").mkdir()
    onnx.save(onnx.load(product), folder / "m.onnx", save_as_external_data=True, location="w.data")
    (folder / "w.data").symlink_to((folder / "w.data").rename(tmp_path / "w.data"))
    line += ["--against", folder / "m.onnx"]
    assert "--allow-external-data" in refusal(tenon, *line)
    assert tenon.json(*line, "--allow-external-data", tmp_path)["agreement"] == 1


def test_shapes_give_the_size_of_labelled_images_for_an_engine(tenon, tmp_path):
    """The class is 0 for an image of more than 6 rows, and 1 for a smaller one."""
    text = """(float[n,3,h,w] x) => (float[n,3] y)
    <float[3] first = {1, 0, 0}, float[3] second = {0, 6, 0}> {
        rows = Shape<start = 2, end = 3>(x) height = Cast<to = 1>(rows) own = Mul(height, first)
        means = ReduceMean<axes = [2, 3], keepdims = 0>(x) y = Sum(means, own, second)
    }"""
    model, engine = save_model(tmp_path / "m.onnx", text), tmp_path / "m.tenon"
    ends = {"min": 2, "opt": 12, "max": 12}
    profile = [f"--{end}-shapes=x:1x3x{side}x{side}" for end, side in ends.items()]
    tenon("build", model, "-o", engine, *profile)
    (folder := tmp_path / "images").mkdir()
    picture(12, 12).save(folder / "1_a.png")
    line = ["verify", engine, "--inputs", folder, "--labels", "names"]
    assert tenon.json(*line, status=1)["top1"] == 0
    assert tenon.json(*line, "--shapes", "x:1x3x2x2")["top1"] == 1
    assert "outside" in refusal(tenon, *line, "--shapes", "x:1x3x13x13")
