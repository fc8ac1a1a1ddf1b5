"""Fetches Whisper-tiny's two ONNX files and its vocabulary into a folder."""

import sys

from huggingface_hub import hf_hub_download

for name in ("onnx/encoder_model.onnx", "onnx/decoder_model_merged.onnx", "vocab.json"):
    hf_hub_download("Xenova/whisper-tiny", name, local_dir=sys.argv[1])
