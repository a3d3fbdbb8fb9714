"""Loads, in a template, what a machine's first terminal would have to: by drawing a screen that nobody sees."""

from roost_vm.guest.terminals.terminal import new_emulator


class _Nobody:
    def reply(self, answer: bytes) -> None: ...

    def ring(self) -> None: ...

    def retitle(self, title: str) -> None: ...

    def notify(self, title: str, body: str) -> None: ...


def rehearse() -> None:
    screen = new_emulator(80, 24, _Nobody())
    screen.feed(b"\x1b]0;title\a\x1b[1;32muser\x1b[m$ ")
    screen.draw()
    screen.deafen()
