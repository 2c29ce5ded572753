"""How a transformers model wants its pictures cut and scaled."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transformers.models.auto.image_processing_auto import AutoImageProcessor

from taleframe.encoders.pretrained import loading
from taleframe.files import read_json

_RECORDED = ("size", "crop_size", "crop_pct", "do_center_crop", "resample", "image_mean", "image_std")


def load_processor(
    name: str, folder: Path, recorded: Mapping[str, Any] | None
) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """The processor, the settings that a model folder records, and all of them. `recorded` ones hold."""
    given = read_json(folder / "preprocessor_config.json") | dict(recorded or {})
    settings = {key: given[key] for key in _RECORDED if key in given}
    with loading(name, folder):
        processor = AutoImageProcessor.from_pretrained(
            folder, backend="pil", trust_remote_code=False, **settings
        )
    return processor, settings, given
