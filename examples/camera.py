"""An OpenCV camera loop: python camera.py 0 out.mp4 (a camera index, a URL or a file)"""

import sys

import cv2

from ucldehaze import Dehazer

source, destination = sys.argv[1:]
camera = cv2.VideoCapture(int(source) if source.isdigit() else source)
if not camera.isOpened():
    sys.exit(f"cannot open {source}")

size = int(camera.get(cv2.CAP_PROP_FRAME_WIDTH)), int(camera.get(cv2.CAP_PROP_FRAME_HEIGHT))
recording = cv2.VideoWriter(destination, cv2.VideoWriter.fourcc(*"mp4v"), camera.get(cv2.CAP_PROP_FPS) or 30, size)
stream = Dehazer.from_pretrained().stream(channels="bgr")
try:
    while (captured := camera.read())[0]:
        recording.write(stream(captured[1]))  # or pass it to a detector
        print(f"haze score {stream.haze.score:.2f}", end="\r")
finally:
    recording.release()
