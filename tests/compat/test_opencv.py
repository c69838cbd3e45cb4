import numpy as np
import pytest

import minergy as mg
from minergy.compat import opencv as cv

Y, X = np.mgrid[:120, :160]
WANTED, OTHER = np.hypot(Y - 60, X - 45) < 25, np.hypot(Y - 60, X - 115) < 28
COLOURS = np.select([WANTED[..., None], OTHER[..., None]], [(200, 60, 50), (40, 60, 210)], (90, 140, 70))
PHOTO = (COLOURS + np.random.default_rng(0).normal(0, 8, COLOURS.shape)).clip(0, 255).astype(np.uint8)
RECT, BOX = (12, 27, 66, 66), (abs(Y - 59.5) < 33) & (abs(X - 44.5) < 33)
NEAR = np.hypot(Y - 63, X - 48)
MASKS = {
    "rough": np.where(NEAR < 22, cv.GC_PR_FGD, cv.GC_PR_BGD),
    "loose ellipse": np.where(np.hypot((Y - 60) / 50, (X - 45) / 39) < 1, cv.GC_PR_FGD, cv.GC_PR_BGD),
    "trimap": np.select([NEAR < 12, NEAR < 36], [cv.GC_FGD, cv.GC_PR_FGD], cv.GC_BGD),
    "narrow trimap": np.select([NEAR < 18, NEAR < 32], [cv.GC_FGD, cv.GC_PR_FGD], cv.GC_BGD),
    "narrow trimap of probable background": np.select([NEAR < 18, NEAR < 32], [cv.GC_FGD, cv.GC_PR_BGD], cv.GC_BGD),
    "rectangle and dab": np.select([NEAR < 5, BOX], [cv.GC_FGD, cv.GC_PR_FGD], cv.GC_BGD),
    "four values": np.select([NEAR < 12, NEAR < 23, NEAR < 36], [cv.GC_FGD, cv.GC_PR_FGD, cv.GC_PR_BGD], cv.GC_BGD),
    "probable rectangle": np.where(BOX, cv.GC_PR_FGD, cv.GC_PR_BGD),
    "strokes": np.select([NEAR < 8, (Y == 60) & (X > 80)], [cv.GC_FGD, cv.GC_BGD], cv.GC_PR_BGD),
}


def wrong(mask, wanted=WANTED):
    return np.count_nonzero((mask & 1) != wanted)


def test_a_rectangle_fills_the_mask_in_place():
    mask, models = np.full(X.shape, cv.GC_FGD, np.uint8), list(np.zeros((2, 1, 65)))
    returned = cv.grabCut(PHOTO, mask, RECT, *models, 5, cv.GC_INIT_WITH_RECT)
    assert all(x is y for x, y in zip(returned, [mask, *models], strict=True))
    assert wrong(mask) < 10
    assert np.array_equal(mask == cv.GC_BGD, ~BOX)
    assert np.array_equal(cv.grabCut(PHOTO, None, RECT, None, None, 1, cv.GC_INIT_WITH_RECT)[0], mask)


@pytest.mark.parametrize("name", MASKS)
def test_each_kind_of_mask_finds_the_object_and_keeps_its_sure_pixels(name):
    given = MASKS[name].astype(np.uint8)
    mask = cv.grabCut(PHOTO, given.copy(), None, None, None, 5, cv.GC_INIT_WITH_MASK)[0]
    assert wrong(mask) < 40
    assert np.array_equal(np.where(mask < 2, mask, 2), np.minimum(given, 2))


def test_a_dab_brings_in_what_the_rectangle_alone_misses():
    small = np.hypot(Y - 33, X - 72) < 6
    photo, rectangle = np.where(small[..., None], PHOTO - COLOURS + (200, 60, 50), PHOTO), (12, 22, 72, 72)
    mask = cv.grabCut(photo, None, rectangle, None, None, 0, cv.GC_INIT_WITH_RECT)[0]
    mask[32:35, 71:74] = cv.GC_FGD
    assert (cv.grabCut(photo, mask, None, None, None, 1, cv.GC_INIT_WITH_MASK)[0] & 1)[small].mean() > 0.9


@pytest.mark.parametrize("image", [np.zeros((1, 5)), np.array([[0, 0, 9, 9, 9]]), PHOTO[60:61, 18:23, 0]])
def test_a_trimap_on_a_tiny_or_blank_picture(image):
    mask = cv.grabCut(image, np.uint8([[0, 3, 3, 1, 1]]), None, None, None, 1, cv.GC_INIT_WITH_MASK)[0]
    assert np.minimum(mask, 2).tolist() == [[0, 2, 2, 1, 1]]


def test_an_ellipse_far_from_the_edges_only_says_where_to_look():
    cross = (abs(Y - 60) < 9) & (abs(X - 80) < 45) | (abs(Y - 60) < 40) & (abs(X - 80) < 9)
    photo = np.where(cross[..., None], (200, 60, 50), (90, 140, 70)) + PHOTO - COLOURS
    for share in (0.75, 1, 1.3):
        mask = np.where(np.hypot((Y - 60) / 40, (X - 80) / 45) < share, cv.GC_PR_FGD, cv.GC_PR_BGD).astype(np.uint8)
        assert wrong(cv.grabCut(photo, mask, None, None, None, 5, cv.GC_INIT_WITH_MASK)[0], cross) < 0.05 * cross.sum()


@pytest.mark.parametrize("mode", [cv.GC_EVAL, cv.GC_EVAL_FREEZE_MODEL])
def test_further_calls_go_on_and_take_strokes(mode):
    mask, *models = cv.grabCut(PHOTO, None, (12, 22, 140, 76), None, None, 0, cv.GC_INIT_WITH_RECT)
    assert np.count_nonzero(mask == cv.GC_PR_FGD) == 140 * 76
    first = cv.grabCut(PHOTO, mask, None, *models, 1, mode)[0].copy()
    assert wrong(first, WANTED | OTHER) < 20
    assert np.array_equal(cv.grabCut(PHOTO, mask, None, *models, 1, mode)[0], first)
    mask[58:62, 100:130] = cv.GC_BGD
    assert wrong(cv.grabCut(PHOTO, mask, None, *models, 1, mode)[0]) < 40


def test_constants_and_masks_agree_with_the_original():
    cv2 = pytest.importorskip("cv2")
    assert all(getattr(cv, name) == getattr(cv2, name) for name in cv.__all__ if name.startswith("GC_"))
    for rect, count in (RECT, 2), ((-5, -9, 66, 500), 0):
        ours, theirs = (m.grabCut(PHOTO, None, rect, None, None, count, cv.GC_INIT_WITH_RECT) for m in (cv, cv2))
        assert [(x.shape, x.dtype) for x in ours] == [(x.shape, x.dtype) for x in theirs]
        assert np.count_nonzero(ours[0] != theirs[0]) < 10


@pytest.mark.parametrize(
    ("mask", "rect", "mode", "message"),
    [
        (None, (200, 0, 5, 5), cv.GC_INIT_WITH_RECT, "holds no pixel"),
        (None, None, cv.GC_INIT_WITH_MASK, "mask"),
        (255 * WANTED, None, cv.GC_INIT_WITH_MASK, r"mask\[36, 39\]"),
        (np.full(X.shape, cv.GC_PR_BGD), None, cv.GC_EVAL, "marks no pixel"),
        (MASKS["rough"].T, None, cv.GC_EVAL, "mask has shape"),
        (None, RECT, 7, "mode"),
    ],
)
def test_bad_arguments_are_refused(mask, rect, mode, message):
    with pytest.raises(mg.InputError, match=message):
        cv.grabCut(PHOTO, mask, rect, None, None, 1, mode)
