from cpsnet.replay.tap.promise import CAPTURE_DELAY_NS, Promise
from cpsnet.schema.limits import SECOND_NS

NOW = 1_700_000_000 * SECOND_NS
LATER = NOW + 100 * SECOND_NS


def after_frame(frame_ns, *, is_local=False):
    promise = Promise(is_local=is_local)
    promise.read(frame_ns, NOW)
    promise.idle(True, NOW)
    return promise


def test_a_silent_link_is_vouched_for_by_the_wall_clock_once_the_capture_has_begun():
    promise = Promise(is_local=True)
    assert promise.clock_ns(NOW) is None
    promise.idle(True, NOW)
    assert promise.clock_ns(LATER) == LATER - CAPTURE_DELAY_NS


def test_a_tap_that_is_behind_promises_no_more_than_its_frames():
    old_ns = NOW - 60 * SECOND_NS
    promise = after_frame(old_ns, is_local=True)
    assert promise.clock_ns(NOW + SECOND_NS) == old_ns - CAPTURE_DELAY_NS
    assert promise.clock_ns(LATER) == LATER - CAPTURE_DELAY_NS


def test_a_pipe_that_stalls_within_a_frame_promises_nothing_new():
    promise = after_frame(NOW)
    promise.idle(False, NOW + SECOND_NS)
    assert promise.clock_ns(LATER) == NOW - CAPTURE_DELAY_NS


def test_a_pipe_that_carries_an_old_file_promises_nothing():
    promise = after_frame(NOW - 3600 * SECOND_NS)
    assert (promise.clock_ns(LATER), promise.is_live) == (None, False)


def test_a_remote_clock_is_followed_when_it_is_behind_and_not_when_it_is_ahead():
    skew_ns = 5 * SECOND_NS
    assert after_frame(NOW - skew_ns).clock_ns(LATER) == LATER - skew_ns - CAPTURE_DELAY_NS
    assert after_frame(NOW + skew_ns).clock_ns(LATER) == LATER - CAPTURE_DELAY_NS


def test_a_promise_never_falls_back_to_a_frame_from_before_a_long_silence():
    promise = after_frame(NOW, is_local=True)
    promise.clock_ns(LATER)
    promise.woke(LATER)
    assert promise.clock_ns(LATER) is None
