"""Speech and text models as they are published, with sizes that vary, against ONNX Runtime."""
