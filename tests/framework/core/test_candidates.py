"""Poses, and the boxes and angles that follow from them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from lookalike import make_candidates, poses_of, set_poses
from lookalike.core.candidates import mapped


def pose_of(angle, mirrored, width, height):
    cosine, sine = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    linear = np.array([[cosine, sine], [-sine, cosine]]) * [-width if mirrored else width, height]
    return np.column_stack([linear, [70, 90]])


@given(st.floats(1, 359), st.booleans(), st.floats(5, 500), st.floats(5, 500))
def test_a_pose_gives_back_its_angle_mirroring_and_bounds(angle, mirrored, width, height):
    pose = pose_of(angle, mirrored, width, height)
    candidate = make_candidates(0, pose, [1])
    assert (candidate["angle"][0], candidate["mirrored"][0]) == (pytest.approx(angle), mirrored)
    np.testing.assert_allclose(poses_of(candidate)[0], pose, atol=1e-9)
    corners = mapped(pose)
    np.testing.assert_allclose(candidate["box"][0], [*corners.min(0), *np.ptp(corners, axis=0)])


@pytest.mark.parametrize("mirrored", [False, True])
def test_angles_are_pillows_after_mirroring(mirrored):
    image = Image.new("L", (40, 20))
    image.putpixel((0, 0), 255)
    turned = (ImageOps.mirror(image) if mirrored else image).rotate(90, expand=True)
    corners = mapped(pose_of(90, mirrored, 40, 20))
    assert np.abs(corners[0] - corners.min(0) - turned.getbbox()[:2]).max() <= 1


def test_a_pose_follows_its_box_and_an_outline_tightens_the_box_alone():
    pose = pose_of(45, False, 100, 100)
    candidate = make_candidates(0, pose, [1])
    turns = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    set_poses(candidate, pose, 0.5 + np.column_stack([np.cos(turns), np.sin(turns)]) / 2)
    np.testing.assert_allclose(candidate["box"][0, 2:], 100)
    candidate["box"] = 2 * candidate["box"]
    np.testing.assert_allclose(poses_of(candidate)[0], 2 * pose)
