"""Prints the English in the first 30 seconds of a WAV file: transcribe.py VOCAB.json SPEECH.wav

It needs NumPy and the two models' packages, and so runs on the board.
"""

from __future__ import annotations

import json
import sys
import wave
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

RATE, SECONDS, WINDOW, HOP, BANDS = 16000, 30, 400, 160, 80
# Start, English, transcribe, no timestamps.
PROMPT = [50258, 50259, 50359, 50363]
END, MOST_TOKENS = 50257, 448


def transcribe(encoder: Any, decoder: Any, features: NDArray[Any]) -> list[int]:
    """The likeliest token each time. The decoder keeps its own cache."""
    hidden = encoder(features)["last_hidden_state"]
    decoder.reset()
    tokens: list[int] = []
    while len(PROMPT) + len(tokens) < MOST_TOKENS:
        inputs = {
            "input_ids": np.array([tokens[-1:] or PROMPT], np.int64),
            "encoder_hidden_states": hidden,
            "use_cache_branch": np.array([bool(tokens)]),
        }
        # Tokens after END are not text.
        token = int(decoder(inputs)["logits"][0, -1, : END + 1].argmax())
        if token == END:
            break
        tokens.append(token)
    return tokens


def read_wav(path: str) -> NDArray[Any]:
    """One channel, from -1 to 1, at RATE."""
    with wave.open(path) as file:
        if file.getsampwidth() != 2:
            raise SystemExit(f"{path} must have 16-bit samples.")
        rate, channels = file.getframerate(), file.getnchannels()
        samples = np.frombuffer(file.readframes(rate * SECONDS), "<i2")
    if not samples.size:
        raise SystemExit(f"{path} holds no sound.")
    sound = samples.reshape(-1, channels).mean(1) / 32768
    length = max(len(sound) * RATE // rate, 1)
    return np.fft.irfft(np.fft.rfft(sound), length) * length / len(sound)


def log_mel(sound: NDArray[Any]) -> NDArray[Any]:
    """Whisper's input: 80 bands of Slaney's mel scale, a hundred times a second."""
    padded = np.pad(np.pad(sound, (0, RATE * SECONDS - len(sound))), WINDOW // 2, "reflect")
    frames = padded[np.arange(0, RATE * SECONDS, HOP)[:, None] + np.arange(WINDOW)]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    # The scale is linear up to 15 mel, which is 1 kHz, and logarithmic from there.
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    corners = (edges[band : band + 3] for band in range(BANDS))
    filters = np.array([np.interp(hertz, at, [0, 2 / (at[2] - at[0]), 0]) for at in corners])
    levels = np.log10(np.maximum(filters @ power.T, 1e-10))
    return np.asarray((np.maximum(levels, levels.max() - 8) + 4) / 4, np.float32)[None]


def text_of(tokens: list[int], vocabulary: dict[str, int]) -> str:
    """The vocabulary spells each byte that does not print as a character from 256 up."""
    printing = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = (byte for byte in range(256) if byte not in printing)
    bytes_of = {chr(byte): byte for byte in printing}
    bytes_of.update((chr(256 + index), byte) for index, byte in enumerate(others))
    pieces = {number: piece for piece, number in vocabulary.items()}
    spelt = "".join(pieces[token] for token in tokens)
    return bytes(bytes_of[character] for character in spelt).decode(errors="replace").strip()


def main(vocabulary: str, speech: str) -> None:
    features = log_mel(read_wav(speech))
    encoder, decoder = (import_module(f"whisper_{part}").Model() for part in ("encoder", "decoder"))
    tokens = transcribe(encoder, decoder, features)
    print(tokens)
    print(text_of(tokens, json.loads(Path(vocabulary).read_bytes())))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    main(*sys.argv[1:])
