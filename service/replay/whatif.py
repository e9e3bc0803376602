"""A replay that needs no metrics: a stricter version of a live rule, from its stored alerts."""

from alertscore.core.replay.compare import compare
from alertscore.core.replay.whatif import Change, apply
from alertscore.core.scoring.windows import Window
from alertscore.service import shapes
from alertscore.service.replay.basis import Basis
from alertscore.service.replay.replay import replayed_json, require_rule
from alertscore.service.shapes import Json

_CAVEATS = {
    "extra_for": "an alert that keep_firing_for held on is taken to have held throughout, "
    "so a longer `for` may silence more than this shows",
    "extra_keep_firing_for": "breaches too short to fire left no alert, "
    "so a longer keep_firing_for may stay on longer than this shows",
}


def run_what_if(basis: Basis, rule: str, change: Change, window: Window) -> Json:
    require_rule(rule, basis.snapshot.alerts)
    live, standard = basis.snapshot.alerts[rule], basis.standard(rule)
    if (known := basis.snapshot.rules.get(rule)) and known.since is not None:
        window = Window(min(max(window.start, known.since), window.end), window.end, closed=True)
    old, new = (standard.judge(apply(live, c, window.end), window) for c in (Change(), change))
    entry = replayed_json(new, window)[1]
    entry["baseline"] = replayed_json(old, window)[1]
    entry["comparison"] = shapes.comparison_json(compare(old, new, window), old, new)
    notes = [text for name, text in _CAVEATS.items() if getattr(change, name)]
    return {"start": entry["start"], "end": entry["end"], "notes": notes, "rules": [entry]}
