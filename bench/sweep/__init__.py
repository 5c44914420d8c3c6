"""Times every operator family beside NumPy and ONNX Runtime, to find the slow corners."""
