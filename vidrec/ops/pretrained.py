"""torchvision's networks, with weights by name or from a file."""

from pathlib import Path
from typing import Any

import torch

from vidrec.errors import InputError


def torchvision_model(name: str, weights: str | None, setting: str) -> Any:
    """``weights`` is ``default``, a published name, a file or None; errors call it ``setting``."""
    from torchvision.models import get_model, get_model_weights  # slow to import, rarely needed

    if weights is None:
        return get_model(name, weights=None)
    choices = get_model_weights(name).__members__
    published = choices.get(weights.upper())
    if published is None and not Path(weights).is_file():
        raise InputError(f"{setting}={weights} is neither a file nor one of {', '.join(choices)}.")
    try:
        model = get_model(name, weights=published)
        if published is None:
            model.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    except Exception as error:  # unpickling other bytes can raise nearly any kind
        raise InputError(
            f"{setting}={weights} did not load into {name}: {str(error)[:300]}\n"
            f"Fetch {(published or choices['DEFAULT']).url} and give {setting}=FILE."
        ) from None
    return model
