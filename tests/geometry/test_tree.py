import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ego_forecast_ros.geometry.poses import pose_from, rotation_from_vector
from ego_forecast_ros.geometry.tree import FrameTree

FRAMES = ("optical", "link", "odom", "robot", "map", "other")
vectors = st.tuples(*[st.floats(-3.2, 3.2)] * 3).map(np.array)
rigid = st.builds(lambda rotation, shift: pose_from(rotation_from_vector(rotation), shift), vectors, vectors)


@st.composite
def forests(draw):
    """Each frame's parent, if it has one, comes earlier in a random order, so there is no loop."""
    order = draw(st.permutations(FRAMES))
    children = [(index, frame) for index, frame in enumerate(order) if index and draw(st.booleans())]
    return [(draw(st.sampled_from(order[:index])), frame, draw(st.booleans())) for index, frame in children]


@given(rigid, rigid, rigid)
def test_the_edge_joins_the_cameras_root_and_yields_to_another_parent(odom_T_optical, link_T_colour, colour_T_optical):
    tree = FrameTree("odom")
    tree.add_static("colour", "optical", colour_T_optical)
    tree.add_static("link", "colour", link_T_colour)
    parent, child, odom_T_link = tree.edge("optical", odom_T_optical)
    assert (parent, child) == ("odom", "link")
    assert_allclose(odom_T_link @ link_T_colour @ colour_T_optical, odom_T_optical, atol=1e-9)
    tree.add_moving("mocap", "link")
    parent, child, link_T_odom = tree.edge("optical", odom_T_optical)
    assert (parent, child) == ("link", "odom")
    assert_allclose(link_T_odom @ odom_T_link, np.eye(4), atol=1e-9)


def test_an_edge_from_the_camera_is_never_turned_round():
    tree = FrameTree("odom")
    assert tree.edge("optical", np.eye(4))[:2] == ("optical", "odom")
    tree.add_static("link", "optical", np.eye(4))
    assert tree.edge("optical", np.eye(4))[:2] == ("link", "odom")
    assert not tree.may_anchor("robot", "optical")


@settings(max_examples=300)
@given(forests())
def test_no_frame_gets_two_parents_and_there_is_no_loop_whatever_others_publish(forest):
    tree = FrameTree("odom")
    for parent, child, is_static in forest:
        if is_static:
            tree.add_static(parent, child, np.eye(4))
        else:
            tree.add_moving(parent, child)
    edges = [(parent, child) for parent, child, _ in forest]
    ours = tree.edge("optical", np.eye(4))
    if ours:
        edges.append((ours.parent, ours.child))
        if tree.may_anchor("robot", "optical"):
            edges.append(("robot", "odom"))

    parents = {child: parent for parent, child in edges}
    assert len(parents) == len(edges)
    for frame in FRAMES:
        for _ in FRAMES:
            frame = parents.get(frame)
        assert frame is None


def test_a_loop_that_others_publish_does_not_hang_a_lookup():
    tree = FrameTree("odom")
    tree.add_static("a", "b", np.eye(4))
    tree.add_static("b", "a", np.eye(4))
    assert tree.connects("a", "b")
    assert tree.between("a", "odom") is None
