"""What models run on: the Hub, devices, processes and inference engines."""

from typing import Literal

Precision = Literal["auto", "float32", "bfloat16", "int8"]
