"""The speed peer: YOLO11n, trained on COCO, in int8 for OpenVINO at 640 × 640.

It is AGPL, so it is given as a folder. As a program, for timing start-up and a folder:
python -m benchmarks.yolo FOLDER PICTURE_OR_FOLDER
"""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import cv2
import numpy as np
import openvino
import yaml

from boxseek.common.detections import Detections

SIDE, NMS_IOU, MAX_BOXES = 640, 0.7, 300  # its makers' defaults
VOC_NAMES = {
    "airplane": "aeroplane",
    "couch": "sofa",
    "dining table": "diningtable",
    "motorcycle": "motorbike",
    "potted plant": "pottedplant",
    "tv": "tvmonitor",
}


class Yolo:
    """One picture on each of `cores` cores, as boxseek does over a folder."""

    def __init__(self, folder: Path, cores: int = 1) -> None:
        names = yaml.safe_load((folder / "metadata.yaml").read_bytes())["names"].values()
        self.classes = [VOC_NAMES.get(name, name) for name in names]
        options = {
            "NUM_STREAMS": cores,
            "INFERENCE_NUM_THREADS": cores,
            "ENABLE_CPU_PINNING": False,
        }
        self._model = openvino.Core().compile_model(next(folder.glob("*.xml")), "CPU", options)
        self._cores, self._local = cores, threading.local()
        cv2.setNumThreads(1)

    def __call__(self, file: Path, confidence: float = 0.25) -> Detections:
        picture = cv2.imread(str(file))
        scale = SIDE / max(picture.shape)
        picture = cv2.resize(picture, None, fx=scale, fy=scale)
        top, left = ((SIDE - side) // 2 for side in picture.shape[:2])
        canvas = np.full((SIDE, SIDE, 3), 114, np.uint8)
        canvas[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
        if not hasattr(self._local, "request"):
            self._local.request = self._model.create_infer_request()
        pixels = cv2.dnn.blobFromImage(canvas, 1 / 255, swapRB=True)
        output = self._local.request.infer([pixels], share_inputs=True, share_outputs=True)[0][0]

        rows = output[:, output[4:].max(axis=0) >= confidence].T
        scores, class_id, sides = rows[:, 4:].max(axis=1), rows[:, 4:].argmax(axis=1), rows[:, 2:4]
        corner = rows[:, :2] - sides / 2 - np.float32([left, top])
        kept = cv2.dnn.NMSBoxesBatched(np.c_[corner, sides], scores, class_id, 0, NMS_IOU)
        found = Detections(np.c_[corner, corner + sides] / scale, scores, class_id)
        return found[np.array(kept, int)[:MAX_BOXES]]

    def predict(self, files: list[Path], confidence: float = 0.25) -> list[Detections]:
        with ThreadPoolExecutor(self._cores) as threads:
            return list(threads.map(lambda file: self(file, confidence), files))


if __name__ == "__main__":
    folder, pictures = map(Path, sys.argv[1:])
    files = sorted(pictures.iterdir()) if pictures.is_dir() else [pictures]
    Yolo(folder, min(len(files), os.cpu_count() or 1)).predict(files)
