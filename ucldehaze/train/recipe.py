"""Loading and validation of TOML recipes. `settings.py` documents the keys."""

import json
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ucldehaze.errors import DehazeError
from ucldehaze.train.losses.table import LOSSES
from ucldehaze.train.settings import Recipe

RECIPE_DIRECTORY = Path(__file__).with_name("recipes")
STAGE_NAMES = ("synthetic", "real")


def load_recipe(
    name: str,
    *,
    resumed_settings: dict[str, Any] | None = None,
    ablation: str | None = None,
    config_path: Path | None = None,
    **overrides: Any,
) -> Recipe:
    """Load the recipe `name`, then apply `ablation`, the file `config_path` and the `overrides` that are not None.

    `resumed_settings` come from a checkpoint. They replace the recipe's own, which a later release may have changed.
    """
    table = _read_toml(RECIPE_DIRECTORY / f"{name}.toml")
    if parent_name := table.pop("extends", None):
        table = _merge_tables(_read_toml(RECIPE_DIRECTORY / f"{parent_name}.toml"), table)
    if ablation and name != "paper":
        raise DehazeError(f"ablation {ablation!r} requires the recipe 'paper', got {name!r}")
    changes = _read_toml(RECIPE_DIRECTORY / "ablations.toml")[ablation] if ablation else {}
    changes = _merge_tables(changes, _read_toml(config_path) if config_path else {})
    changes |= {key: value for key, value in overrides.items() if value is not None}
    saved = {key: value for key, value in (resumed_settings or {}).items() if key in Recipe.model_fields}
    stage_names = dict.fromkeys([*STAGE_NAMES, *saved.get("stages", ())])
    recipe = _validate_recipe(_merge_tables(table, changes), stage_names)
    # Different active stages mean that the checkpoint belongs to another recipe.
    if saved and _get_active_stages(_validate_recipe(saved, stage_names)) == _get_active_stages(recipe):
        return _validate_recipe(_merge_tables(saved, changes), stage_names)
    return recipe


def _validate_recipe(table: dict[str, Any], stage_names: Collection[str]) -> Recipe:
    if isinstance(table.get("stages"), dict):
        _validate_keys("stages", table["stages"], stage_names)
    try:  # as JSON, for which strict mode accepts lists as tuples and tables as models
        recipe = Recipe.model_validate_json(json.dumps(table, default=str))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        if first["type"] == "extra_forbidden":
            raise DehazeError(f"unknown setting {key}") from None
        if first["type"] == "value_error":
            raise DehazeError(f"invalid {key or 'recipe'}: {first['ctx']['error']}") from None
        raise DehazeError(f"invalid setting {key}: {first['msg']}, got {first['input']!r}") from None
    for name, stage in recipe.stages.items():
        _validate_keys(f"stages.{name}.losses", stage.losses, LOSSES)
        # Explicit zeros let a checkpoint detect a loss that is enabled later.
        stage.losses.update(dict.fromkeys(LOSSES, 0.0) | stage.losses)
    return recipe


def _validate_keys(prefix: str, keys: Collection[str], valid_keys: Collection[str]) -> None:
    if unknown_keys := sorted(set(keys) - set(valid_keys)):
        raise DehazeError(f"unknown setting {prefix}.{unknown_keys[0]}: expected one of {', '.join(valid_keys)}")


def _get_active_stages(recipe: Recipe) -> dict[str, bool]:
    return {name: stage.share > 0 for name, stage in recipe.stages.items()}


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise DehazeError(f"{path} is not valid UTF-8 TOML: {error}") from None


def _merge_tables(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merge_tables(base.get(key), value) for key, value in changes.items()}
