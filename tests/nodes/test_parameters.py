"""Parameter files and launch arguments, without `ros2 launch`."""

from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ego_forecast_ros import EgoForecastError
from ego_forecast_ros.nodes.overrides import read_parameter_file, resolve, typed_arguments
from ego_forecast_ros.nodes.parameters import FILE_SECTIONS, from_value, parameter_file
from ego_forecast_ros.settings import NO_MOUNT

from helpers import REPOSITORY

SHIPPED = REPOSITORY / "examples/params.yaml"
DEFAULTS = {"serial": "", "mount": NO_MOUNT, "fps": 30, "adapt": True}


@pytest.fixture
def read(tmp_path):
    def read(text, node="/ann/ego_camera", encoding="utf-8"):
        (tmp_path / "p.yaml").write_bytes(text.encode(encoding))
        return resolve(node, DEFAULTS, read_parameter_file(str(tmp_path / "p.yaml")))

    return read


def test_the_shipped_file_is_made_from_the_settings():
    advice = "regenerate it: python -m ego_forecast_ros.nodes.parameters > examples/params.yaml"
    assert SHIPPED.read_text() == parameter_file(), advice
    for node, settings in FILE_SECTIONS.items():
        defaults = asdict(settings())
        blanks = {name: type(value)() for name, value in defaults.items()}
        assert resolve(f"/ann/{node}", blanks, read_parameter_file(str(SHIPPED))) == defaults


@given(st.from_regex(r"[0-9a-f]{8,12}", fullmatch=True), st.sampled_from(["", "'", '"']))
def test_a_typed_serial_is_kept_as_it_is(serial, quote):
    assert resolve("/n", DEFAULTS, typed_arguments({"serial": quote + serial + quote}))["serial"] == serial


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_keeps_a_serial_and_takes_a_list_of_mixed_numbers(read, encoding):
    text = "/**:\r\n  ros__parameters:\r\n    serial: 012345670123\r\n    mount: [0.05, 0, 0, 0, 0, 0, 1]\r\n"
    assert read(text, encoding=encoding) == DEFAULTS | {"serial": "012345670123", "mount": "0.05 0 0 0 0 0 1"}


@pytest.mark.parametrize(
    ("section", "applies"),
    [("/**", True), ("/**/ego_camera", True), ("/*/ego_camera", True), ("ann/ego_camera", True), ("/ann/*", True)]
    + [("ego_camera", False), ("/*", False), ("/bob/**", False), ("/ann/ego_cam", False)],
)
def test_a_section_applies_to_the_nodes_that_it_names(read, section, applies):
    assert read(f"{section}: {{ros__parameters: {{fps: 15}}}}")["fps"] == (15 if applies else 30)


def test_sections_may_be_nested_or_repeated_and_may_hold_a_whole_robots_parameters(read):
    text = """
/**: {ros__parameters: {adapt: false, fps: 6, wheel: {radius: 0.1}}}
ann: {ego_camera: {ros__parameters: {fps: 15, start_type_description_service: true}}}
/**: {ros__parameters: {serial: 7}}
"""
    assert read(text) == DEFAULTS | {"adapt": False, "fps": 15, "serial": "7"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("/**/ego_camera: {ros__parameters: {fsp: 15}}", "no parameter 'fsp'; the nearest is 'fps'"),
        ("/**: {ros__parameters: {fps: fast}}", "fps must be of type int"),
        ("/**: {ros__parameters: {adapt: ture}}", "adapt must be of type bool"),
        ("fps: 15", "line 1: a parameter must be under a node's name"),
        ("a: &a {}\nb: *a", "alias"),
        ("{", "cannot read"),
        ("#" * (2 << 20), "over 1 MiB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_is_refused_with_its_cause(read, text, message):
    with pytest.raises(EgoForecastError, match=message):
        read(text)


def test_a_value_that_ros_has_typed_is_taken_only_if_nothing_was_lost():
    assert from_value("mount", str, [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0]) == NO_MOUNT
    assert from_value("serial", str, 836612072529) == "836612072529"
    for misread in (0o12345670123, 36522072529.0):
        with pytest.raises(EgoForecastError, match="leading zero"):
            from_value("serial", str, misread)
