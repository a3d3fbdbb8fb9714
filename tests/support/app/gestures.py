"""Real touch and composition events, made by Chromium's own input pipeline."""

import asyncio
import time

STEPS = 10


class Hands:
    """`hands = await Hands.on(page)`. Points are `(x, y)` in CSS pixels."""

    def __init__(self, session):
        self._session = session

    @classmethod
    async def on(cls, page):
        return cls(await page.context.new_cdp_session(page))

    async def touch(self, kind, *points, at=None):
        """`kind` is Start, Move or End. `at` stamps the event, so that a gesture's speed does not depend on load."""
        fingers = [{"x": x, "y": y, "id": index} for index, (x, y) in enumerate(points)]
        event = {"type": f"touch{kind}", "touchPoints": fingers, "timestamp": at or time.time()}
        await self._session.send("Input.dispatchTouchEvent", event)

    async def drag(self, start, by, *, fling=False):
        """Move one finger in 160 ms. Unless it is a fling, the finger rests before it lifts."""
        began = time.time() - 1
        moves = [
            self.touch("Move", (start[0] + by[0] * n / STEPS, start[1] + by[1] * n / STEPS), at=began + n * 0.016)
            for n in range(1, STEPS + 1)
        ]
        await asyncio.gather(self.touch("Start", start, at=began), moves[0])  # A pause here would be a long press.
        for move in moves[1:]:
            await move
        await self.touch("End", at=began + STEPS * 0.016 + (0.001 if fling else 0.5))

    async def long_press(self, point, until):
        """Hold a finger down until the awaitable `until()` returns."""
        await self.touch("Start", point)
        await until()
        await self.touch("End")

    async def pinch(self, centre, from_px, to_px):
        def fingers(span):
            return (centre[0] - span / 2, centre[1]), (centre[0] + span / 2, centre[1])

        await self.touch("Start", *fingers(from_px))
        for step in range(1, STEPS + 1):
            await self.touch("Move", *fingers(from_px + (to_px - from_px) * step / STEPS))
        await self.touch("End")

    async def compose(self, text):
        """Replace the text being composed, as a phone's keyboard does on each key and dictation on each guess."""
        await self.key("Unidentified", 229)
        await self._session.send(
            "Input.imeSetComposition", {"text": text, "selectionStart": len(text), "selectionEnd": len(text)}
        )

    async def commit(self, text):
        """End a composition with `text`, or insert it."""
        await self.key("Unidentified", 229)
        await self._session.send("Input.insertText", {"text": text})

    async def key(self, key, key_code, *, ctrl=False):
        """A key press that inserts nothing by itself, with any `keyCode`."""
        event = {"key": key, "windowsVirtualKeyCode": key_code, "modifiers": 2 if ctrl else 0}
        for kind in ("rawKeyDown", "keyUp"):
            await self._session.send("Input.dispatchKeyEvent", event | {"type": kind})
