"""The `trees` recipe: histogram gradient boosting, and what its answers depend on."""

import io
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from blindfit.learning.model import Arrays
from blindfit.learning.training.reference import Fitted, Table
from blindfit.runtime.arrays import Floats

_TRIAL_ROUNDS, _ROUNDS = 5, 200
_SHAP_FRAMES, _SHAP_SECONDS = 200, 4.0


def fit_trees(table: Table, extras: dict[str, bytes]) -> Fitted:
    from sklearn.ensemble import HistGradientBoostingRegressor

    from blindfit.learning.store import ATTRIBUTIONS

    (x, y), plan = table.sample(), table.plan

    def boost(target: Floats, rounds: int) -> Any:
        options = {"early_stopping": False, "min_samples_leaf": min(20, 1 + len(x) // 10)}
        seed = plan.seed % 2**32
        model = HistGradientBoostingRegressor(max_iter=rounds, random_state=seed, **options)
        return model.fit(x, target)

    rounds, pace, models = plan.steps or _ROUNDS, 0.0, []
    if plan.minutes:
        began = time.monotonic()
        boost(y[:, 0], _TRIAL_ROUNDS)
        pace = (time.monotonic() - began) / _TRIAL_ROUNDS
    for done, target in enumerate(y.T):
        began, allowed = time.monotonic(), (plan.seconds_left - _SHAP_SECONDS) / (len(y.T) - done)
        count = int(np.clip(allowed / pace, 1, rounds)) if pace else rounds
        models.append(boost(target, count))
        pace = pace and (time.monotonic() - began) / count

    names = ["Ip", "R·Bφ", *(circuit.name for circuit in table.corpus.machine.circuits)]
    extras[ATTRIBUTIONS] = _attributions(models, table.rng.permutation(x)[:_SHAP_FRAMES], names)
    return _node_table(models), {"rounds": [model.n_iter_ for model in models]}


def _node_table(models: Sequence[Any]) -> Arrays:
    """The trees as plain arrays, which need neither pickle nor this version of scikit-learn."""
    trees = [stage[0].nodes for model in models for stage in model._predictors]
    sizes = np.array([len(tree) for tree in trees])
    nodes, roots = np.concatenate(trees), sizes.cumsum() - sizes
    children = np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(roots, sizes)[:, None]
    children = np.where(nodes["is_leaf"][:, None], np.arange(len(nodes))[:, None], children)
    rounds = np.array([model.n_iter_ for model in models])
    return {
        "roots": roots,
        "first_tree": rounds.cumsum() - rounds,
        "depth": np.array([nodes["depth"].max()]),
        "children": children.ravel().astype(np.int32),
        "feature": nodes["feature_idx"].astype(np.int32),
        "threshold": nodes["num_threshold"].copy(),
        "value": nodes["value"].astype(np.float32),
        "intercept": np.array([model._baseline_prediction.item() for model in models], np.float32),
    }


def _attributions(models: Sequence[Any], x: Floats, names: list[str]) -> bytes:
    """A PNG of each input's mean absolute SHAP value, for four of the targets."""
    from matplotlib.figure import Figure
    from shap import TreeExplainer

    shown = {"flux component 1": 0, "flux component 2": 1, "q95": -2, "βN": -1}
    figure = Figure(figsize=(10, 1.5 + 0.2 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(shown), sharey=True)
    for panel, (title, target) in zip(panels, shown.items(), strict=True):
        values = TreeExplainer(models[target]).shap_values(x, check_additivity=False)
        panel.barh(range(len(names)), np.abs(values).mean(axis=0), color="#0072b2")
        panel.set_title(title)
    panels[0].set_yticks(range(len(names)), names, parse_math=False)
    panels[0].invert_yaxis()
    figure.supxlabel("mean |SHAP value|, in standard deviations of the target", size="medium")
    figure.savefig(picture := io.BytesIO(), format="png", dpi=100)
    return picture.getvalue()
