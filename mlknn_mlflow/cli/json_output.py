"""What --json prints."""

import json
import math
from typing import Any


def print_json(content: dict[str, Any]) -> None:
    def without_nan(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_nan(entry) for key, entry in value.items()}
        return None if isinstance(value, float) and math.isnan(value) else value

    print(json.dumps(without_nan(content), indent=2, allow_nan=False))
