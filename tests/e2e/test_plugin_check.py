"""`tenon plugin check` and `list`, on libraries made from tests/plugin/libraries/mistakes.cu."""

import functools

import pytest

# By operator: the check that catches it, and words of the message.
ON_BOTH = {
    "PastOutput": ("overrun", "4 bytes past the end of output 0"),
    "BeforeOutput": ("overrun", "4 bytes before the start of output 0"),
    "PastWorkspace": ("overrun", "past the end of the workspace"),
    "PastCounts": ("overrun", "past the end of the counts"),
    "SkipsLast": ("unwritten", "1 of the 1031 elements of output 0 unwritten; the first is 1030"),
    "AddsToOutput": ("stale output", "what the outputs held before"),
    "AddsToWorkspace": ("stale workspace", "what the workspace held before"),
    "ChangesInput": ("changed input", "changes its input"),
    "PastInput": ("overread", "memory just outside"),
    "Triples": ("accuracy", "differs from its formula"),
    "CountsTooMany": ("count", "count 0 is 8, outside its bound of 7"),
    "Drifts": ("repeatability", "a second run"),
    "Throws": ("failure", "has no axis 1"),
}
ON_CPU = {
    "IgnoresLayout": ("accuracy", 'differs from cpu "plain"'),
    "KeepsSize": ("reload", "saved and reloaded engine differs"),
    "Unguessable": ("unchecked", 'attribute "mode" is missing'),
}
ON_GPU = {
    "DiffersOnGpu": ("accuracy", "differs from cpu"),
    "DefaultStream": ("stream", "another stream"),
    "DefaultStreamUncaptured": ("stream", "another stream"),
    "WaitsForDevice": ("device wait", "whole device"),
    "WaitsForStream": ("capture", "cannot be captured"),
    "ReadsOnHost": ("capture", "a replay"),
}


def library(tenon, name):
    return tenon.folder / f"tests/plugins/lib{name}.so"


def by_name(report):
    return {entry["name"].split("::")[1]: entry for entry in report["operators"]}


@functools.cache
def faulty(tenon, device):
    report = tenon.json("plugin", "check", library(tenon, "mistakes"), "--device", device, status=1)
    assert not report["passed"]
    return by_name(report)


def assert_caught(tenon, device, name, check, words):
    findings = faulty(tenon, device)[name]["findings"]
    [finding] = [finding for finding in findings if finding["device"] == device]
    assert finding["check"] == check, finding
    assert words in finding["message"]
    assert finding["kernel"]
    assert finding["remedy"]
    assert finding["inputs"].startswith("float32[") or check == "unchecked"


@pytest.mark.parametrize("name", ON_BOTH)
def test_a_mistake_is_caught(tenon, device, name):
    assert_caught(tenon, device, name, *ON_BOTH[name])


@pytest.mark.parametrize("name", ON_CPU)
def test_a_mistake_of_the_operator_is_caught(tenon, name):
    assert_caught(tenon, "cpu", name, *ON_CPU[name])


@pytest.mark.parametrize("name", ON_GPU)
def test_a_mistake_on_the_gpu_is_caught(tenon, gpu, name):
    assert_caught(tenon, "cuda", name, *ON_GPU[name])


def test_a_finding_names_the_kernel_and_the_layout(tenon):
    [finding] = faulty(tenon, "cpu")["IgnoresLayout"]["findings"]
    assert finding["kernel"] == "second"
    assert finding["inputs"] == "float32[2, 3, 5, 7], channels last"


def test_an_operator_that_cannot_run_here_does_not_pass(tenon):
    entry = faulty(tenon, "cpu").get("DefaultStream")
    if entry is None:
        pytest.skip("the test plugins were built without nvcc")
    assert [finding["check"] for finding in entry["findings"]] == ["unchecked"]
    assert [kernel["status"] for kernel in entry["kernels"]] == ["not run"]


def test_sound_operators_pass(tenon, device, tmp_path):
    record = tmp_path / "record.md"
    sound = library(tenon, "no_mistakes")
    report = tenon.json("plugin", "check", sound, "--device", device, "-o", record)
    assert report["passed"]
    kernels = {
        name: [kernel for kernel in entry["kernels"] if kernel["device"] == device]
        for name, entry in by_name(report).items()
    }
    for name in ("Twice", "Counted", "AddChannel", "Waits", "Pick"):
        assert {kernel["status"] for kernel in kernels[name]} == {"passed"}
    [twice], [pick] = kernels["Twice"], kernels["Pick"]
    assert (twice["cases"], twice["types"], twice["max_abs_error"]) == (15, ["float32"], 0)
    assert "its formula" in pick["references"]
    assert pick["timed_inputs"] == "float32[5], int64[3]"
    assert "channels last" in kernels["AddChannel"][-1]["layouts"]
    assert by_name(report)["Allocates"]["kernels"][0]["max_abs_error"] is None
    assert "held against nothing" in record.read_text()
    assert record.read_text().endswith("Passed: 0 findings in 6 operators.\n")


def test_a_formula_is_run_on_the_device(tenon, device):
    report = tenon.json("plugin", "check", tenon.plugin("swish"), "--device", device)
    [formula] = [k for k in report["operators"][0]["kernels"] if k["device"] == device]
    assert formula["status"] == "passed"
    assert {"float32", "float16"} <= set(formula["types"])
    assert formula["compared"] > 65536


def test_list_shows_the_operators_of_each_library(tenon):
    libraries = (tenon.plugin("hardswish"), library(tenon, "no_mistakes"))
    entries = {e["name"]: e for e in tenon.json("plugin", "list", *libraries)["operators"]}
    assert entries["HardSwishPlugin"]["formula"]
    assert entries["HardSwishPlugin"]["kernels"] == []
    assert (entries["Pick"]["min_inputs"], entries["Pick"]["attributes"]) == (2, ["base"])
    assert {"device": "cpu", "name": "plain"} in entries["AddChannel"]["kernels"]
    assert "t::Pick" in tenon("plugin", "list", *libraries).stdout


def test_a_file_of_functions_is_checked(tenon, tmp_path):
    functions = tmp_path / "mine.onnxtxt"
    header = '<domain: "my", opset_import: ["" : 21]>'
    functions.write_text(
        f"""{header} Twice (x) => (y) {{ y = Add(x, x) }}
        {header} Joined <axis> (x) => (y) {{ y = Concat <axis: int = @axis> (x, x) }}"""
    )
    found = by_name(tenon.json("plugin", "check", functions, "--device", "cpu", status=1))
    assert found["Twice"]["kernels"][0]["status"] == "passed"
    assert [finding["check"] for finding in found["Joined"]["findings"]] == ["unchecked"]


def test_bad_usage_is_explained(tenon):
    assert "tenon plugin --help" in tenon("plugin", status=2).stderr
    assert 'unknown command "chek"' in tenon("plugin", "chek", status=2).stderr
    assert "cannot open plugin" in tenon("plugin", "check", "absent.so", status=2).stderr
    idle = ("plugin", "check", tenon.plugin("hardswish"), "--allow-external-data", ".")
    assert "--allow-external-data needs --model" in tenon(*idle, status=2).stderr


def test_the_record_overwrites_neither_the_library_nor_the_model(tenon, tmp_path):
    plugin, model = tmp_path / "libmine.so", tmp_path / "m.onnx"
    plugin.symlink_to(tenon.plugin("hardswish"))
    model.touch()
    for victim in (plugin, model):
        said = tenon("plugin", "check", plugin, "--model", model, "-o", victim, status=2).stderr
        assert f'-o would overwrite "{victim}"' in said
