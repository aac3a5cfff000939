"""The colours of every format. Fills are light and their text is dark, so that they read on any page."""

from typing import NamedTuple

from statemachines.drawing.chart import Tone


class Colours(NamedTuple):
    fill: str
    line: str
    text: str


TONES = {
    Tone.MAIN: Colours("#e8f0fe", "#2456b3", "#12306b"),
    Tone.PLAIN: Colours("#ffffff", "#57606a", "#24292f"),
    Tone.FAILURE: Colours("#f6f8fa", "#a8b0b9", "#68717b"),
}
GROUP = Colours("#fafbfd", "#7f93b5", "#12306b")
VISITED = Colours("#fff6e0", "#c26a00", "#7a4100")
CURRENT = Colours("#ffd37a", "#c26a00", "#3d2000")
