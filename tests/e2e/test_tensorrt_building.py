"""What the bridge does with a library of TensorRT plugins before any of them runs: no GPU."""

import numpy as np
import pytest

from plugin_runs import PluginRuns, library
from small_models import refusal

# In FP16, halves start at the first product.
ACTIVATIONS = """(float[n, 3, h, 5] x, float[5, 5] w) => (float[n, 3, h, 5] y) {
  product = MatMul(x, w)
  gated = custom.plugin.HardSwishPlugin <alpha = 0.25, beta = 0.375> (product)
  y = SwishPlugin <beta = 1.5> (gated)
}"""


@pytest.fixture
def runs(tenon, tmp_path):
    built = PluginRuns(tenon, tmp_path)
    built.device = ("--cuda-arch", "90")
    return built


@pytest.fixture
def other_major(tenon, tensorrt):
    prefix = f"trt{21 - tensorrt.major}_"
    if not library(tenon, prefix + "kinds").exists():
        pytest.skip("Tenon was built with the headers of one version of TensorRT")
    return lambda name: library(tenon, prefix + name)


def unary(node, shape="[2, 3]"):
    return f"(float{shape} x) => (y) {{ y = {node} (x) }}"


def plugin_steps(runs):
    steps = runs.tenon.json("inspect", runs.engine)["steps"]
    return [step for step in steps if step["kind"] == "plugin"]


def output_shapes(runs):
    return [port["shape"] for port in runs.tenon.json("inspect", runs.engine)["outputs"]]


@pytest.mark.parametrize("way", ["registered", "linked", "listed"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_each_way_to_register_gives_both_kinds(runs, tensorrt, way, precision):
    runs.build(ACTIVATIONS, tensorrt(way), flags=["--precision", precision])
    first, second = plugin_steps(runs)
    assert "HardSwishPlugin IPluginV2" in first["tactic"]
    assert "SwishPlugin IPluginV3" in second["tactic"]
    assert first["precision"] == second["precision"] == precision


def test_halves_are_widened_for_a_plugin_that_takes_none(runs, tensorrt):
    """Numbered aborts if it is asked for the type that it gives for halves."""
    runs.build("(float16[2, 8, 4, 4] x) => (y) { y = Numbered(x) }", tensorrt("kinds"))
    assert [step["precision"] for step in plugin_steps(runs)] == ["fp32"]


def test_a_plugin_that_never_looks_at_formats_gets_the_linear_one(runs, tensorrt):
    """Between convolutions, Tenon asks for channels last first."""
    graph = """(float[2, 8, 4, 4] x, float[8, 8, 3, 3] w) => (y) {
      convolved = Conv <pads = [1, 1, 1, 1]> (x, w)
      between = Careless(convolved)
      y = Conv(between, w)
    }"""
    assert "it gets type 0 in format 0." in runs.build(graph, tensorrt("kinds"))


@pytest.mark.parametrize(
    ("first", "second", "wanted", "given"),
    [
        ("float", "float", 8, "type 0 in format 8 type 0 in format 8"),
        ("float", "int32", 8, "type 0 in format 8 type 3 in format 0"),
        ("float16", "float16", 8, "type 0 in format 8 type 0 in format 8"),
        ("float16", "float16", 11, "type 1 in format 11 type 1 in format 2"),
    ],
)
def test_a_format_is_offered_only_for_its_types(runs, tensorrt, first, second, wanted, given):
    """kHWC8 is 2, kHWC is 8 and kHWC16 is 11."""
    graph = f"""({first}[2, 16, 4, 4] a, {second}[2, 16, 4, 4] b) => (y) {{
      y = Careless <first = {wanted}> (a, b)
    }}"""
    assert f"it gets {given}." in runs.build(graph, tensorrt("kinds"))


def test_int8_is_warned_of(runs, tensorrt):
    messages = runs.build("(int8[2, 3] x) => (y) { y = Careless(x) }", tensorrt("kinds"))
    assert "its int8 tensors are described with a scale of 1" in messages


def test_list_shows_names_and_fields(tenon, tensorrt):
    listed = tenon.json("plugin", "list", tensorrt("registered"))["operators"]
    assert [(entry["name"], entry["attributes"]) for entry in listed] == [
        ("HardSwishPlugin", ["alpha", "beta"]),
        ("SwishPlugin", ["beta"]),
    ]


def test_both_versions_share_a_process(runs, tensorrt, other_major):
    graph = "(float[2, 3] x) => (y) { a = HardSwishPlugin(x) y = SumV2IOExt(a) }"
    runs.build(graph, tensorrt("registered"), other_major("older"))
    assert output_shapes(runs) == [[2, 1]]


def test_the_logger_prints_warnings_and_no_details(tenon, tensorrt):
    messages = tenon("plugin", "list", tensorrt("listed")).stderr
    assert messages == "TensorRT plugin: the logger was found\n"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("too_old", "it was built for TensorRT 8, and this Tenon hosts plugins of TensorRT 1"),
        ("unregistered", "registers no plugin creator\n  give each creator a REGISTER_TENSORRT"),
    ],
)
def test_a_library_is_refused(tenon, tensorrt, name, words):
    assert words in refusal(tenon, "plugin", "list", tensorrt(name))


def deployment(tenon, folder, bridge=None):
    """An environment in which Tenon looks for its bridges in `folder`, beside its runtime."""
    (folder / "libtenon_runtime.so").symlink_to(tenon.folder / "lib" / "libtenon_runtime.so")
    (folder / "libtenon_cuda.so").symlink_to(tenon.folder / "lib" / "libtenon_cuda.so")
    if bridge:
        (folder / "libtenon_trt_bridge.so").symlink_to(bridge)
    return {"LD_PRELOAD": folder / "libtenon_runtime.so", "LD_LIBRARY_PATH": tenon.folder / "lib"}


@pytest.mark.parametrize("way", ["registered", "listed"])
def test_a_deployment_without_the_bridge_says_so(tenon, tensorrt, tmp_path, way):
    message = refusal(tenon, "plugin", "list", tensorrt(way), env=deployment(tenon, tmp_path))
    assert "it is for TensorRT, and the bridge for that cannot be loaded" in message


@pytest.mark.parametrize("way", ["registered", "linked", "listed", "older"])
def test_a_library_of_the_other_major_version_is_refused(runs, tensorrt, other_major, way):
    """Each shows its version in another way: the listed one only by making a plugin."""
    environment = deployment(runs.tenon, runs.folder, other_major("bridge"))
    arguments = runs.arguments(unary("HardSwishPlugin"), [tensorrt(way)], ())
    said = runs.tenon(*arguments, status=2, env=environment).stderr
    built, hosted = tensorrt.major, 21 - tensorrt.major
    assert f"built for TensorRT {built}, and this Tenon hosts plugins of TensorRT {hosted}" in said


def test_fields_have_the_types_of_their_attributes(runs, tensorrt):
    node = """Reports <integers = [3, -4], real = 0.5, words = ["ab", "c"],
                       weights = int64[2] {5000000000, 6}>"""
    messages = runs.build(unary(node), tensorrt("kinds"))
    for line in [
        "integers of type 5 3 -4.",
        "real of type 1 0.500000.",
        "words of type 6 97 98 0 99 0.",
        "weights of type 10 5000000000 6.",
    ]:
        assert f"TensorRT plugin: {line}" in messages
    assert "warning" not in messages


def test_what_tensorrt_passes_over_is_warned_of(runs, tensorrt):
    messages = runs.build(unary("Reports <real = 2, extra = 1>"), tensorrt("kinds"))
    assert 'attribute "extra" is ignored' in messages
    assert "extra of type" not in messages
    assert 'no attribute for the plugin\'s field "words"' in messages
    assert '"real" is declared as kFLOAT32, but its attribute is passed as kINT32' in messages


def test_a_plugin_is_configured_with_the_profile(runs, tensorrt):
    profile = ["--min-shapes=x:2x3", "--opt-shapes=x:5x3", "--max-shapes=x:9x3"]
    messages = runs.build(unary("Reports", "[n, 3]"), tensorrt("kinds"), flags=profile)
    assert "shape -1x3, min 2x3, opt 5x3, max 9x3" in messages


@pytest.mark.parametrize(
    ("node", "factor"),
    [
        ("Times", 1),
        ('Times <plugin_version = "2">', 2),
        ('custom.plugin.Times <plugin_version = "003", plugin_namespace = "">', 3),
        ('Times <plugin_namespace = "other">', 4),
    ],
)
def test_version_and_namespace_choose_the_creator(runs, tensorrt, node, factor):
    messages = runs.build(unary(node), tensorrt("kinds"))
    assert {line for line in messages.splitlines() if "times" in line} == {
        f"TensorRT plugin: times {factor}"
    }


def test_every_operation_on_sizes(runs, tensorrt):
    names = ", ".join(f"y{i}" for i in range(9))
    runs.build(f"(float[7, 2] x) => ({names}) {{ {names} = Arithmetic(x) }}", tensorrt("kinds"))
    # Sum, product, max, min, difference, equal, less, floor and ceiling of the quotient.
    assert output_shapes(runs) == [[9], [14], [7], [2], [5], [0], [0], [3], [4]]


def test_the_engine_holds_the_serialized_state(runs, tensorrt):
    profile = ["--min-shapes=x:1x8", "--opt-shapes=x:5x8", "--max-shapes=x:201x8"]
    runs.build(unary("Columns <step = 3>", "[n, 8]"), tensorrt("kinds"), flags=profile)
    state = ", ".join(map(str, np.int32([3, 201]).view(np.uint8)))
    assert f"{{{state}, " in runs.tenon("inspect", runs.engine, "--graph").stdout


@pytest.mark.parametrize(
    ("name", "graph", "words"),
    [
        ("kinds", unary('Times <plugin_version = "3">'), "version 3, and the loaded plugins have"),
        ("kinds", unary("Reports <integers = [5000000000]>"), "gets integers as int32"),
        ("kinds", unary("Columns <step = 2>", "[4]"), "an axis that the node does not have"),
        ("kinds", unary("Columns <step = 0>"), "divides a size by 0"),
        ("kinds", unary("Cycle"), "getOutputShapes gives 3: it takes one shape input"),
        ("kinds", unary("Cycle <tensorrt_plugin_shape_input_indices = [1]>"), "lists input 1"),
        ("kinds", unary("Numbered"), "none of its kernels takes"),
        ("kinds", "(double[2] x) => (y) { y = Times(x) }", "no tensors of ONNX type 11"),
        ("older", unary("SumV2", "[n, 3]"), "takes no dynamic axis: build with --shapes"),
        ("mistakes", unary("Undercounts"), "writes 8 bytes, and its getSerializationSize gives 4"),
    ],
)
def test_a_node_is_refused(runs, tensorrt, name, graph, words):
    done = runs.tenon(*runs.arguments(graph, [tensorrt(name)], ()), status=2)
    assert words in done.stderr
    assert '"y_node"' in done.stderr


def test_the_cpu_is_refused(tenon, tensorrt, tmp_path):
    message = PluginRuns(tenon, tmp_path, "cpu").refusal(ACTIVATIONS, tensorrt("listed"))
    assert "use --device cuda" in message


def findings(tenon, *arguments):
    report = tenon.json("plugin", "check", *arguments, "--device", "cpu", status=1)
    return {
        entry["name"].split("::")[1]: {f["check"]: f["message"] for f in entry["findings"]}
        for entry in report["operators"]
    }


def test_check_finds_a_serializer_that_does_not_mirror_its_reader(tenon, tensorrt):
    found = findings(tenon, tensorrt("mistakes"))
    assert "does not read its state as it writes it" in found["Swaps"]["serializer"]
    assert "does not read its state as it writes it" in found["Misnames"]["serializer"]
    assert "getSerializationSize gives 4" in found["Undercounts"]["serializer"]


@pytest.mark.parametrize("name", ["registered", "older"])
def test_check_passes_a_sound_serializer_but_no_kernel_that_did_not_run(tenon, tensorrt, name):
    assert {tuple(found) for found in findings(tenon, tensorrt(name)).values()} == {("unchecked",)}


def test_check_takes_its_nodes_from_a_model(runs, tensorrt):
    # Equal fields hide the swap, and the other operators are not tried.
    runs.build(unary("Swaps <alpha = 0.5, beta = 0.5>"), tensorrt("mistakes"))
    assert list(findings(runs.tenon, tensorrt("mistakes"), "--model", runs.model)["Swaps"]) == [
        "unchecked"
    ]
    runs.build(unary("Swaps <alpha = 0.5, beta = 0.25>"), tensorrt("mistakes"))
    found = findings(runs.tenon, tensorrt("mistakes"), "--model", runs.model)
    assert list(found) == ["Swaps"]
    assert "serializer" in found["Swaps"]
