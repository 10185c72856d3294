"""From ROOT files to one ONNX file."""
