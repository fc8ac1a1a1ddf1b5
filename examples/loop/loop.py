"""Prints what the detector sees in each frame of a camera or a video file."""

import sys

import cv2
import detector

source = sys.argv[1] if len(sys.argv) > 1 else "0"
camera = cv2.VideoCapture(int(source) if source.isdigit() else source)
model = detector.Model()

number = 0
while True:
    has_frame, frame = camera.read()
    if not has_frame:
        break
    found = model.predict(frame, format="bgr", confidence=0.4)
    for index, label in enumerate(found.labels):
        print(number, label, f"{found.scores[index]:.2f}", *found.boxes[index].round().astype(int))
    number += 1
if number == 0:
    sys.exit(f"Cannot read a frame from {source}. Name a camera's number or a video file.")
