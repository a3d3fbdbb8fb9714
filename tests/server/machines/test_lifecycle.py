"""The state machine alone, under random orders, losses and failures."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from roost_server.machines.states import Goal, Has, Lifecycle, State, Step

NEEDS = {
    Step.BOOT: {"nothing"},
    Step.RESUME: {"snapshot"},
    Step.ATTACH: {"process"},
    Step.SUSPEND: {"link"},
    Step.SHUT_DOWN: {"link"},
    Step.DROP: {"snapshot"},
    Step.ADMIT: {"nothing", "snapshot"},
    Step.WORK: {"nothing", "snapshot"},
}
GIVES = {Step.SUSPEND: "snapshot", Step.SHUT_DOWN: "nothing", Step.DROP: "nothing"}
REACHED = {Goal.AWAKE: {"link"}, Goal.ASLEEP: {"snapshot", "nothing"}, Goal.OFF: {"nothing"}}


class Model(RuleBasedStateMachine):
    """`world` is what really exists of the machine; only the steps that the lifecycle asks for change it."""

    def __init__(self):
        super().__init__()
        self.lifecycle = Lifecycle(Has.NOTHING)
        self.world = "nothing"
        self.step = None
        self.has_memory = False
        self.unanswered = []

    def settle(self):
        if step := self.lifecycle.advance():
            assert self.step is None, "two steps at once"
            assert self.world in NEEDS[step]
            assert self.has_memory or step not in (Step.BOOT, Step.RESUME), "started without memory"
            if step is Step.WORK:
                assert self.world in REACHED[self.lifecycle.orders[0].goal]
            self.step = step
        for order in self.lifecycle.take_finished():
            self.unanswered.remove(order)  # Fails if it is answered twice.
            assert order.error or self.world in REACHED[order.goal]

    @rule(goal=st.sampled_from(Goal), has_work=st.booleans())
    def order(self, goal, has_work):
        order = self.lifecycle.order(goal, has_work and goal is not Goal.AWAKE)
        if order not in self.unanswered:
            self.unanswered.append(order)
        self.settle()

    @precondition(lambda self: self.step)
    @rule()
    def step_succeeds(self):
        step, self.step = self.step, None
        if step not in (Step.ADMIT, Step.WORK):
            self.world = GIVES.get(step, "link")
        self.has_memory = step is Step.ADMIT
        self.lifecycle.succeeded()
        self.settle()

    @precondition(lambda self: self.step)
    @rule()
    def step_fails(self):
        step, self.step = self.step, None
        if step not in (Step.ADMIT, Step.WORK):
            self.world = "nothing"
        self.has_memory = step is Step.RESUME
        self.lifecycle.failed("It broke.")
        if step in (Step.RESUME, Step.SUSPEND, Step.ATTACH):
            assert "It broke." in self.lifecycle.notice, "programs were lost and nobody is told"
        self.settle()

    @precondition(lambda self: self.step is Step.RESUME)
    @rule()
    def resume_cannot_begin(self):
        self.step, self.has_memory = None, False
        self.lifecycle.postponed("The provider is away.")
        self.settle()

    @precondition(lambda self: self.lifecycle.should_defer)
    @rule()
    def admission_gives_way(self):
        self.step = None
        self.lifecycle.deferred()
        assert self.lifecycle.orders[0].goal is not Goal.AWAKE
        self.settle()

    @precondition(lambda self: self.world == "link" and not self.step)
    @rule()
    def link_is_lost(self):
        self.world = "process"
        self.lifecycle.link_lost()
        self.settle()

    @invariant()
    def the_state_is_true(self):
        state = self.lifecycle.state
        assert (state is State.AWAKE) == (self.world == "link" and not self.step)
        assert state is not State.ASLEEP or self.world == "snapshot"
        assert state not in (State.OFF, State.FAILED) or self.world == "nothing"
        assert state is not State.FAILED or self.lifecycle.failure

    @invariant()
    def no_order_waits_on_nothing(self):
        assert self.step or not self.unanswered

    def teardown(self):
        for _ in range(4 * len(self.unanswered) + 1):
            if self.step:
                self.step_succeeds()
        assert not self.unanswered


TestLifecycle = Model.TestCase
TestLifecycle.settings = settings(max_examples=50, stateful_step_count=40)


def test_wakes_that_come_together_are_one_order():
    lifecycle = Lifecycle(Has.NOTHING)
    assert len({lifecycle.order(Goal.AWAKE) for _ in range(20)}) == 1


def test_a_machine_that_is_off_is_not_started_in_order_to_sleep():
    lifecycle = Lifecycle(Has.NOTHING)
    order = lifecycle.order(Goal.ASLEEP)
    assert lifecycle.advance() is None
    assert lifecycle.take_finished() == [order]
    assert lifecycle.state is State.OFF
