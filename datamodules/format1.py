"""Working out the training rows of a checkpoint of format 1, which does not list them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from datamodules.records import Columns, Contents, Source, fit_scaling, is_training_table, samples_from
from datamodules.splitting import Draw, FixedSplit, Splitter
from qgnn.data import History
from qgnn.errors import InputError

_OLD = "This checkpoint, from qgnn 0.1.0, does not list its training rows"


def recover_rows(
    old: History, kinds: Collection[str], source: Source, contents: Contents, splitter: Splitter
) -> tuple[History, str]:
    """Draws the split again under the checkpoint's settings, and holds it against what it recorded.

    Args:
        kinds: the names of the datamodule's class and of its bases.

    Returns:
        The history, and what had to be assumed for it, if anything.
    """
    other_data = (
        History(old.scaling),
        f"{_OLD}. It was trained on other data: make sure that none of them are here",
    )
    if old.config and old.config["class_path"].rpartition(".")[2] not in kinds:
        return other_data
    settings = old.config["init_args"] if old.config else {}
    then = _under(source, {name: settings[name] for name in {"heavy_atoms"} & settings.keys()})
    records = contents.records if then is source else then.read(contents.columns).records
    is_fixed = isinstance(splitter, FixedSplit)
    if not is_fixed:
        records = [record._replace(group="") for record in records]
        # With no run to say otherwise, test rows came separately then if they do now.
        if (settings.get("test_path") or settings.get("test_dataset")) if settings else contents.test:
            settings = {**settings, "test_fraction": 0}
        settings = {**settings, "split": "random"}
    try:
        draw = _under(splitter, settings).draw(Contents(records), History(None), fitting=True)
    except InputError:  # settings that this data cannot meet were those of other data
        draw = None
    if draw and _may_have_trained_on(old, draw, contents.columns):
        # The rows of a bundled set follow from the settings alone.
        assumed = "" if is_fixed and old.config else f"{_OLD}. It is taken that the data has not changed"
        return History(old.scaling, draw.remembered), assumed
    if is_training_table(contents.records, old) and _holds_out(splitter, contents):
        raise InputError(
            "the data or its split has changed since this checkpoint was trained, as its own figures show, "
            "and qgnn 0.1.0 did not list the training rows. Use the original data, give unseen rows as "
            "data.test_path, or fit again"
        )
    return other_data


def _under(part: Any, settings: Mapping[str, Any]) -> Any:
    """A source or a splitter with another run's values for its fields."""
    changes = {name: value for name, value in settings.items() if getattr(part, name, value) != value}
    return replace(part, **changes) if changes else part


def _may_have_trained_on(old: History, draw: Draw, columns: Columns) -> bool:
    train = draw.splits["train"]
    if old.scaling and old.scaling != fit_scaling(train, columns, old.scaling.clip, old.task):
        return False
    samples = samples_from(train, old, draw.keys["train"])
    return not (samples and old.disproves and old.disproves(samples))


def _holds_out(splitter: Splitter, contents: Contents) -> bool:
    """Whether any of the records would be scored."""
    splits = splitter.draw(contents, History(None), fitting=True).splits
    return bool(splits["val"] or (contents.test is None and splits["test"]))
