"""SmolVLM in 8-bit integers on ONNX Runtime: the fast way to tell on a CPU."""
