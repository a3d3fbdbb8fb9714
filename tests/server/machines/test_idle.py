from roost_server.machines.lifecycle.idle import Activity, Verdict

IDLE, CEILING = 300, 3600


def verdict(activity, now):
    return activity.verdict(now, IDLE, CEILING)


def test_activity_puts_off_sleep():
    activity = Activity(0)
    activity.touch(200)
    assert verdict(activity, 499) is Verdict.STAY
    assert verdict(activity, 500) is Verdict.IDLE


def test_the_idle_time_starts_when_the_last_hold_ends():
    activity = Activity(0)
    activity.hold("turn")
    activity.hold("turn")
    activity.release("turn", 100)
    assert verdict(activity, 1000) is Verdict.STAY
    activity.release("turn", 1000)
    assert verdict(activity, 1299) is Verdict.STAY
    assert verdict(activity, 1300) is Verdict.IDLE


def test_a_build_counts_as_activity_and_a_ticking_clock_does_not():
    build, clock = Activity(0), Activity(0)
    for now in range(0, 401, 20):
        build.sample(now * 0.9, now)
        clock.sample(now * 0.01, now)
    assert verdict(build, 400) is Verdict.STAY
    assert verdict(clock, 400) is Verdict.IDLE


def test_nothing_that_a_guest_can_cause_lifts_the_ceiling():
    activity = Activity(0)
    activity.keep_awake = True
    activity.hold("inference")
    activity.touch(CEILING)
    assert verdict(activity, CEILING - 1) is Verdict.STAY
    assert verdict(activity, CEILING) is Verdict.CEILING
    activity.asked(CEILING)
    assert verdict(activity, CEILING + 1) is Verdict.STAY


def test_an_idle_time_above_the_ceiling_stands():
    assert Activity(0).verdict(CEILING + 1, 2 * CEILING, CEILING) is Verdict.STAY


def test_the_next_look_falls_on_the_deadline():
    assert Activity(0).next_look(0, IDLE) == 20
    assert Activity(0).next_look(290, IDLE) == 10
