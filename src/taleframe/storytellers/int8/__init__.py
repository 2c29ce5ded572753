"""The int8 back end: models as ONNX graphs, prepared once in the user's cache. It needs no transformers."""
