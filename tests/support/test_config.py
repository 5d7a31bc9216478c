import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ego_forecast_ros import EgoForecastError
from ego_forecast_ros.head.marker import read_marker
from ego_forecast_ros.support.safe_yaml import MAX_FILE_BYTES
from ego_forecast_ros.workspace.zones import MAX_ZONES, read_zones

from bounded import mutated, refusal
from helpers import REPOSITORY

READERS = {"zones": read_zones, "marker": read_marker}
EXAMPLES = {name: (REPOSITORY / f"examples/{name}.yaml").read_bytes() for name in READERS}


def nested(first, template, levels):
    """A list of anchors, each of which refers nine times to the one before."""
    anchors = [f"&a{n + 1} " + template % ", ".join([f"*a{n}"] * 9) for n in range(levels)]
    return f"frame: [&a0 {first}, {', '.join(anchors)}]"


BAD_FILES = {
    "nested aliases": (nested("[x]", "[%s]", 12), "line 1: its aliases expand"),
    "nested merge keys": (nested("{x: 1}", "{<<: [%s]}", 12), "line 1: its aliases expand"),
    "a recursive alias": ("frame: &a [*a]", "inside its own anchor"),
    "a recursive merge": ("&a {<<: *a}", "inside its own anchor"),
    "an unknown alias": ("frame: *" + "a" * 5000, "the alias *aaa"),
    "over the size limit": ("#" * (MAX_FILE_BYTES + 1), "over the limit"),
    "a list just under the size limit": ("frame: [" + "1," * (MAX_FILE_BYTES // 2 - 5) + "]", "over the limit"),
    "a long list": ("frame:\n" + "- 1\n" * 20_000, "more than 5000 keys and values"),
    "a list as a key": ("frame: a\n[[1], 2]: 3", "line 2: a key must be a name"),
    "a mapping as a key": ("? {a: 1}\n: 2", "a key must be a name"),
    "an aliased list as a key": ("frame: &a [1]\n*a : 2", "a key must be a name"),
    "deep flow nesting": ("[" * 40 + "\n" + "[" * 50_000, "nested more than"),
    "deep block nesting": ("- " * 50_000, "nested more than"),
    "a huge integer": ("format_version: " + "9" * 50_000, "longer than 256"),
    "a huge base 60 integer": ("%YAML 1.1\n---\nformat_version: 1" + ":59" * 20_000, "longer than 256"),
    "a long integer": ("format_version: 0x" + "f" * 250, "has format version"),
    "a large value of the wrong type": (nested("[x]", "[%s]", 4).replace("frame", "format_version"), "of type int"),
    "a value that does not fit its tag": ("frame: !!bool maybe", "is not valid: 'maybe'"),
    "a Python tag": ("frame: !!python/name:math.pi", "line 1: could not determine a constructor"),
    "a no-break space": ("frame:\u00a0a\nzones:\u00a0b: c", r"at 'zones:\xa0b: c'"),
    "a repeated key": ("frame: a\nframe: b", 'line 2: while constructing a mapping, found duplicate key "frame"'),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("yaml") / "file.yaml"


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_gets_a_short_refusal_in_little_memory(path, case):
    text, cause = BAD_FILES[case]
    path.write_bytes(text.encode())
    assert cause in refusal(read_zones, path)
    with pytest.raises(EgoForecastError):
        read_marker(path)


@pytest.mark.parametrize("number", ["1e999", ".inf", ".nan", "9" * 250])
@pytest.mark.parametrize("name", READERS)
def test_a_number_out_of_range_is_refused(path, name, number):
    path.write_bytes(EXAMPLES[name].replace(b"rpy_deg: [0,", f"rpy_deg: [{number},".encode()))
    assert "rpy_deg must be 3 numbers" in refusal(READERS[name], path)


def test_the_most_zones_open_with_anchors_merge_keys_and_long_comments(path):
    lines = ["frame: base_link", "zones:", "- &z0 {name: z0, position_m: [0, 0, 0], size_m: &size [0.1, 0.2, 0.3]}"]
    for n in range(1, MAX_ZONES):
        lines += ["  # " + "remark " * 10] * 40
        lines += [f"- &z{n} {{<<: *z{n - 1}, name: z{n}, position_m: [{n}, 0, 0], rpy_deg: *size}}"]
    path.write_text("\n".join(lines))
    zones = read_zones(path).zones
    assert [zone.name for zone in zones] == [f"z{n}" for n in range(MAX_ZONES)]
    assert_allclose(zones[-1].size_m, [0.1, 0.2, 0.3])
    assert_allclose(zones[-1].frame_T_zone[:3, 3], [MAX_ZONES - 1, 0, 0])


SYNTAX = (
    b"&a |*a|*a |<<: |<<: *a\n|? |: |- |[|]|{|}|,|\n|\n  |\t|#|'|\"|>|~|=|---\n|...\n|"
    b"%YAML 1.1\n---\n|%YAML 1.9\n---\n|"
    b"!!int |!!float |!!bool |!!binary |!!set |!!omap |!!pairs |!!timestamp |!!str |!!map |!!seq |! |"
    b'0x|0o|_|-|.nan|1e999|2001-13-01|"\\ud800"|"\\0"|"\\U99999999"|\xff\xfe|\x00'
).split(b"|")


@pytest.mark.parametrize("name", READERS)
@settings(max_examples=100)
@given(data=st.data())
def test_any_bytes_give_a_result_or_a_refusal(path, name, data):
    syntax = st.lists(st.sampled_from(SYNTAX), max_size=12).map(b"".join)
    pieces = st.sampled_from(SYNTAX) | st.binary(max_size=4)
    path.write_bytes(data.draw(mutated(EXAMPLES[name], pieces) | syntax | st.binary()))
    refusal(READERS[name], path)
