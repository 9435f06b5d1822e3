"""`card.md`: what a model was trained on, and how it compares with the one that it started from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from reliefkit.runtime.folder import Manifest

CARD = "card.md"
HELD_OUT, BEFORE = "all", "all, before"


def verdict(manifest: Manifest) -> tuple[bool, str] | None:
    """Whether the model is better than the one that it started from, and a sentence that says so."""
    if BEFORE not in manifest.scores:
        return None
    new, old = manifest.scores[HELD_OUT], manifest.scores[BEFORE]
    if "f1" in new:
        better, figures = new["f1"] > old["f1"], f"F1 {new['f1']:.3f} against {old['f1']:.3f}"
    else:
        better, figures = new["rmse"] < old["rmse"], f"RMSE {new['rmse']:.2f} m against {old['rmse']:.2f} m"
    name = manifest.training["started_from"]["name"]
    if better:
        return True, f"The new model is better than {name} on the ground held out: {figures}."
    return False, f"The new model is no better than {name} on the ground held out: {figures}. Keep using {name}."


def card(manifest: Manifest, class_shares: Mapping[str, float]) -> str:
    scores, training = dict(manifest.scores), manifest.training
    new, old = scores.pop(HELD_OUT), scores.pop(BEFORE, None)
    parts = [f"# A {manifest.job} model", f"It was trained for {sum(training['steps']):,} steps."]
    if compared := verdict(manifest):
        parts.append(f"**{_plain(compared[1])}**")
    columns = {"This model": new} | ({"The one it started from": old} if old else {})
    rows = ([name, *(f"{figures[name]:.3f}" for figures in columns.values())] for name in new)
    parts += [
        "## On the ground held out",
        "Errors are in metres. This ground also set the model's sigma or threshold. It is like the ground trained on, "
        "so expect less elsewhere.",
        _table(["Figure", *columns], rows),
        _table(["Part", "Scores"], ([n, ", ".join(f"{k} {v:.2f}" for k, v in s.items())] for n, s in scores.items())),
    ]
    if class_shares:
        parts += ["## Labels", _table(["Class", "Share"], ([n, f"{share:.1%}"] for n, share in class_shares.items()))]
    if training["credits"]:
        parts += ["## Credits", "\n".join(f"- {_plain(credit)}" for credit in training["credits"])]
    return "\n\n".join(parts) + "\n"


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (heads, ["---"] * len(heads), *rows)
    return "\n".join(f"| {' | '.join(map(_plain, cells))} |" for cells in lines)


def _plain(text: str) -> str:
    return text.translate({ord(mark): f"\\{mark}" for mark in "\\|<>[]*`"})
