import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # a test may import ONNX Runtime before RLManip does
